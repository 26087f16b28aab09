// Chooses the lengths of probe trains, and works out a rail's rate from how long they took to arrive.
//
// Trains double until one takes long enough to time. That one is not counted, since a shaper may have let a part of it
// through as a burst.
#pragma once

#include <algorithm>
#include <cstddef>

#include "link/timing.h"

namespace weft::link {

class SpeedTest {
 public:
  [[nodiscard]] size_t packets() const { return packets_; }
  [[nodiscard]] bool isOver() const { return isFast_ || samples_ >= kSamples || trains_ >= kMostTrains; }
  // Whether the rail was the limit, and not the length of our trains or the CPU.
  [[nodiscard]] bool foundLimit() const { return !isFast_ && samples_ >= kSamples; }
  // In bytes per second; zero if it is not known.
  [[nodiscard]] double bestRate() const { return best_; }
  [[nodiscard]] double worstRate() const { return worst_; }

  void add(size_t bytes, Time duration) {
    const double rate = static_cast<double>(bytes) / seconds(duration);
    ++trains_;
    if (duration < kLongEnough) {
      isFast_ = packets_ == kMostPackets;
      if (isFast_) best_ = worst_ = rate;
      packets_ = std::min(2 * packets_, kMostPackets);
      return;
    }
    if (duration > kNeedlesslyLong) packets_ = std::max(packets_ / 2, kFewestPackets);
    if (samples_++ == 0) return;
    best_ = std::max(best_, rate);
    worst_ = worst_ > 0 ? std::min(worst_, rate) : rate;
  }

 private:
  static constexpr size_t kFewestPackets = 2;
  static constexpr size_t kMostPackets = 128;
  static constexpr size_t kSamples = 4;
  static constexpr size_t kMostTrains = 16;
  static constexpr Time kLongEnough = 3ms;
  static constexpr Time kNeedlesslyLong = 30ms;

  size_t packets_ = kFewestPackets;
  size_t trains_ = 0;
  size_t samples_ = 0;
  bool isFast_ = false;
  double best_ = 0;
  double worst_ = 0;
};

}  // namespace weft::link
