// Chooses the lengths of probe trains, and works out a rail's rate from how long they took to arrive.
//
// Trains double until one takes long enough to time. That one is not counted, since a shaper may have let a part of it
// through as a burst. Three more follow, the second twice as long. Only a link takes twice the time for that: a process
// that waits for a CPU does not.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "link/timing.h"

namespace weft::link {

class SpeedTest {
 public:
  enum class Outcome : uint8_t { Open, TooFastToTime, Steady, Unsteady };

  // One that is not thorough sends fewer bytes, and is easier to mislead.
  explicit SpeedTest(bool isThorough = true) : isThorough_(isThorough) {}

  [[nodiscard]] size_t trainBytes() const { return isThorough_ && timed_ == 2 ? 2 * bytes_ : bytes_; }
  [[nodiscard]] Outcome outcome() const { return outcome_; }
  // Of the last three trains that were timed, in bytes per second.
  [[nodiscard]] double bestRate() const { return std::ranges::max(rates_); }
  [[nodiscard]] double middleRate() const { return rates_[0] + rates_[1] + rates_[2] - bestRate() - worstRate(); }
  [[nodiscard]] double worstRate() const { return std::ranges::min(rates_); }

  // `duration` is the peer's figure, and `elapsed` our own from the first post to the last echo.
  void add(size_t bytes, Time duration, Time elapsed) {
    const double rate = static_cast<double>(bytes) / seconds(duration);
    if (duration < kLongEnough) {
      // A peer that waited for a CPU reads a whole train at once, however slowly it came.
      const double credible = std::min(rate, 2 * static_cast<double>(bytes) / seconds(elapsed));
      rates_.fill(fastest_ > 0 ? std::max(credible, worstRate()) : credible);
      const bool peerIsBusy = bytes_ >= kMostBytes / 4 && elapsed > kNeedlesslyLong;
      if (peerIsBusy || (bytes_ == kMostBytes && (++fastest_ == kFastestTrains || !isThorough_)))
        outcome_ = Outcome::TooFastToTime;
      bytes_ = std::min(2 * bytes_, kMostBytes);
      timed_ = 0;
    } else if (timed_++ == 0) {
      for (; duration > kNeedlesslyLong && bytes_ > kFewestBytes; duration /= 2) bytes_ /= 2;
    } else {
      rates_[timed_ - 2] = rate;
      if (!isThorough_ && timed_ == 3) {
        rates_.back() = rate;
        outcome_ = Outcome::Unsteady;
      }
      if (timed_ > rates_.size()) judge(duration);
    }
  }

 private:
  static constexpr size_t kFewestBytes = size_t{2} * 1024;
  static constexpr size_t kMostBytes = size_t{512} * 1024;
  static constexpr unsigned kMostAttempts = 2;
  static constexpr unsigned kFastestTrains = 3;
  static constexpr double kMostSpread = 1.4;
  static constexpr Time kLongEnough = 2ms;
  static constexpr Time kNeedlesslyLong = 30ms;

  void judge(Time duration) {
    if (bestRate() < kMostSpread * worstRate()) {
      outcome_ = Outcome::Steady;
    } else if (++attempts_ == kMostAttempts) {
      outcome_ = Outcome::Unsteady;
    } else if (duration < kNeedlesslyLong) {
      bytes_ = std::min(2 * bytes_, kMostBytes);
    }
    timed_ = 1;
  }

  bool isThorough_;
  size_t bytes_ = kFewestBytes;
  size_t timed_ = 0;      // trains in a row that took long enough
  unsigned fastest_ = 0;  // trains of the greatest length that were still too quick
  unsigned attempts_ = 0;
  std::array<double, 3> rates_{};
  Outcome outcome_ = Outcome::Open;
};

}  // namespace weft::link
