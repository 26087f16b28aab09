#pragma once

#include <algorithm>
#include <chrono>

#include "base/backoff.h"
#include "fabric/host.h"

namespace weft::link {

using fabric::seconds;
using fabric::Time;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace): made to be used this way

// The time for which this process has been running. A long gap between two readings counts as a short one, so a
// process that was stopped or starved does not blame its peers for the silence. now() is the last reading.
class RunTimeClock {
 public:
  explicit RunTimeClock(fabric::Clock& source) : source_(source), lastReading_(source.now()) {}

  [[nodiscard]] Time now() const { return now_; }
  Time refresh() { return advanceTo(source_.now(), true); }
  // An exact reading costs as much as all the rest of an idle poll, and timeouts need none.
  Time refreshRoughly() { return advanceTo(source_.roughNow(), false); }
  // Reads the clock only if the last reading was rough, or has been invalidated.
  Time exactNow() { return exact_ ? now_ : refresh(); }
  void invalidate() { exact_ = false; }

 private:
  static constexpr Time kLongestStep = 100ms;

  Time advanceTo(Time reading, bool exact) {
    exact_ = exact;
    now_ += std::clamp(reading - lastReading_, Time{}, kLongestStep);
    lastReading_ = std::max(reading, lastReading_);
    return now_;
  }

  fabric::Clock& source_;
  Time lastReading_;
  bool exact_ = true;
  Time now_ = 24h;  // so that a time of zero means "long ago"
};

// Paces posts that the provider refuses. On tcp, each try at a dead address opens a socket.
inline constexpr base::Backoff kPostBackoff{1us, 50ms};

// A post that has been refused only briefly is tried again at every poll. After that, every tick is enough.
inline constexpr Time kRetriedAtEachPollFor = 100ms;
inline bool retriesAtEachPoll(const base::Backoff& posts, Time now) {
  return posts.failures() > 0 && posts.failingFor(now) < kRetriedAtEachPollFor;
}

}  // namespace weft::link
