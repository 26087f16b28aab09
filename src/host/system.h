// The system's clock and random numbers, which the simulator replaces with its own.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fabric/host.h"

namespace weft::host {

// Thread-safe.
class SystemClock final : public fabric::Clock {
 public:
  fabric::Time now() override;
  fabric::Time roughNow() override;
};

// For one thread at a time. A forked child never repeats its parent's numbers.
class SystemEntropy final : public fabric::Entropy {
 public:
  uint64_t next() override;

 private:
  void refill();

  std::array<uint64_t, 32> numbers_{};  // 256 bytes, the most that getrandom always gives whole
  size_t left_ = 0;
  unsigned forkDepth_ = 0;  // of the process that drew them
};

}  // namespace weft::host
