#pragma once

#include <algorithm>
#include <chrono>

namespace weft::base {

// Paces the retries of something that keeps failing. The pause doubles with each failure, up to a limit.
class Backoff {
 public:
  using Time = std::chrono::nanoseconds;

  constexpr Backoff(Time firstPause, Time longestPause) : firstPause_(firstPause), longestPause_(longestPause) {}

  [[nodiscard]] bool due(Time now) const { return now >= nextTry_; }
  [[nodiscard]] Time nextTry() const { return nextTry_; }
  // These two count from the first failure since the last reset.
  [[nodiscard]] unsigned failures() const { return failures_; }
  [[nodiscard]] Time failingFor(Time now) const { return failures_ > 0 ? now - since_ : Time{}; }

  void noteFailure(Time now) {
    if (failures_ == 0) since_ = now;
    nextTry_ = now + doubled(firstPause_, failures_++, longestPause_);
  }
  // Allows a try at once, though the failures still count.
  void endPause(Time now) { nextTry_ = std::min(nextTry_, now); }
  void reset() {
    failures_ = 0;
    nextTry_ = {};
  }

  // Also for timeouts that grow each time they run out.
  static constexpr Time doubled(Time first, unsigned times, Time longest) {
    for (; times > 0 && first < longest; --times) first *= 2;
    return std::min(first, longest);
  }

 private:
  Time firstPause_;
  Time longestPause_;
  Time since_{};
  Time nextTry_{};
  unsigned failures_ = 0;
};

}  // namespace weft::base
