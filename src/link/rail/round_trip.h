#pragma once

#include <algorithm>
#include <utility>

#include "link/timing.h"

namespace weft::link {

// The shortest of a rail's recent round trips. The others include waits for a CPU, or behind our own data.
class RoundTrip {
 public:
  void note(Time sample) {
    least_ = std::min(least_, std::max<Time>(sample, 1us));
    if (++samples_ % kSamplesPerPeriod == 0) leastBefore_ = std::exchange(least_, Time::max());
  }
  // Zero until there has been one.
  [[nodiscard]] Time recent() const { return samples_ == 0 ? Time{} : std::min(least_, leastBefore_); }

 private:
  static constexpr uint64_t kSamplesPerPeriod = 16;

  uint64_t samples_ = 0;
  Time least_ = Time::max();
  Time leastBefore_ = Time::max();
};

}  // namespace weft::link
