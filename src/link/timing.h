#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "fabric/host.h"

namespace weft::link {

using fabric::seconds;
using fabric::Time;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace): made to be used this way

// Time that this process was there to see. A long gap between readings counts as a short one, so a process that was
// stopped or starved does not blame its peers for the silence.
class RunTimeClock {
 public:
  explicit RunTimeClock(fabric::Clock& source) : source_(source), lastReading_(source.now()) {}

  [[nodiscard]] Time now() const { return now_; }
  Time refresh() { return advanceTo(source_.now(), true); }
  // An exact reading costs as much as all the rest of an idle poll, and timeouts need none.
  Time refreshRoughly() { return advanceTo(source_.roughNow(), false); }
  // Has the next exactNow read the clock.
  void doubt() { exact_ = false; }
  Time exactNow() { return exact_ ? now_ : refresh(); }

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

// Paces posts that the fabric refuses. On tcp, each try at a dead address opens a socket.
class Backoff {
 public:
  [[nodiscard]] bool due(Time now) const { return now >= nextTry_; }
  [[nodiscard]] Time refusedFor(Time now) const { return since_ ? now - *since_ : Time{}; }
  // Whether the refusal is fresh enough to be retried at every poll, not just at every tick.
  [[nodiscard]] bool fresh(Time now) const { return since_ && refusedFor(now) < kFreshFor; }

  void refused(Time now) {
    if (!since_) since_ = now;
    nextTry_ = now + std::min(refusedFor(now) / 8, kLongestPause);
  }
  void reset() {
    since_.reset();
    nextTry_ = {};
  }

 private:
  static constexpr Time kFreshFor = 100ms;
  static constexpr Time kLongestPause = 50ms;

  std::optional<Time> since_;
  Time nextTry_{};
};

}  // namespace weft::link
