#pragma once

#include <algorithm>
#include <chrono>

#include "fabric/host.h"

namespace weft::host {

// How long a thread goes on polling after its work. Waking it costs the next message tens of microseconds, but it has
// to earn that time by working. So a busy thread hardly ever sleeps, and one with little to do hardly ever spins.
class SpinAllowance {
 public:
  void noteWork(fabric::Time began, fabric::Time ended) {
    const fabric::Time left = std::max(endsAt_ - began, fabric::Time::zero());
    endsAt_ = ended + std::min(left + (ended - began) / kWorkPerSpin, kMost);
  }
  [[nodiscard]] bool lastsAt(fabric::Time now) const { return now <= endsAt_; }

 private:
  static constexpr int kWorkPerSpin = 3;
  static constexpr fabric::Time kMost = std::chrono::microseconds(200);

  fabric::Time endsAt_{};
};

}  // namespace weft::host
