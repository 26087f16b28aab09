#pragma once

#include <sched.h>

#include "base/try.h"
#include "cli/launch/rank_group.h"

namespace weft::cli {

// Polls a plugin with a time limit for each wait. Meanwhile it sends the heartbeats of this rank's group.
class Deadline {
 public:
  explicit Deadline(RankGroup& group) : group_(&group), limit_(group.timeout()), flag_("--timeout") {}
  // For a process outside any group. `flag` is the option that sets the limit, which the error names.
  Deadline(Seconds limit, const char* flag) : limit_(limit), flag_(flag) {}

  // Calls `poll`, which returns a Result<bool>, until it gives true.
  template <class Poll>
  Result<void> pollUntil(const char* awaited, Poll&& poll) {
    const Clock::time_point start = Clock::now();
    for (Clock::time_point now = start;; now = Clock::now()) {
      if (group_ != nullptr && now - keptAlive_ > kKeepAliveInterval) {
        keptAlive_ = now;
        WEFT_TRY(group_->keepAlive());
      }
      if (now - start > limit_)
        return fail(Status::RemoteError, "waited {} s ({}) for {}", limit_.count(), flag_, awaited);
      // NCCL's proxy also yields after an empty poll. Spinning would delay a peer that shares this core.
      if (now != start) sched_yield();
      if (WEFT_TRY(poll())) return {};
    }
  }

 private:
  static constexpr std::chrono::milliseconds kKeepAliveInterval{50};

  RankGroup* group_ = nullptr;
  Seconds limit_;
  const char* flag_;
  Clock::time_point keptAlive_;
};

}  // namespace weft::cli
