#pragma once

#include "cli/clock.h"
#include "cli/launch/group.h"
#include "weft/status.h"

namespace weft::cli {

// Accompanies loops that poll a plugin: it bounds each wait, keeps this rank alive in its group, and lets a peer that
// shares this core run.
class Pacer {
 public:
  explicit Pacer(Group& group) : group_(&group), limit_(group.timeout()), flag_("--timeout") {}
  // For a process outside any group. `flag` is what sets the limit.
  Pacer(Seconds limit, const char* flag) : limit_(limit), flag_(flag) {}

  // Calls `poll`, which returns a Result<bool>, until it gives true.
  template <class Poll>
  Result<void> until(const char* awaited, Poll&& poll) {
    const Clock::time_point start = Clock::now();
    for (Clock::time_point now = start;; now = Clock::now()) {
      if (auto paced = pace(awaited, start, now); !paced) return paced;
      const Result<bool> done = poll();
      if (!done) return failure(done.error());
      if (*done) return {};
    }
  }

 private:
  Result<void> pace(const char* awaited, Clock::time_point start, Clock::time_point now);

  Group* group_ = nullptr;
  Seconds limit_;
  const char* flag_;
  Clock::time_point keptAlive_;
};

}  // namespace weft::cli
