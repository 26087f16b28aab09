// crc32c: times each checksum kernel on one core, from the size of a control packet to more than the caches hold.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "base/crc32c_kernel.h"

namespace weft::base {
namespace {

constexpr std::array<size_t, 8> kSizes{32, 200, 1 << 10, 16 << 10, 256 << 10, 1 << 20, 8 << 20, 256 << 20};
constexpr size_t kBytesPerRound = 4 << 20;
constexpr std::chrono::milliseconds kTimePerSize{100};

// Of the fastest round. Each call is seeded with the previous result, so short calls do not overlap.
double nanosecondsPerCall(const CrcKernel& kernel, std::span<const std::byte> bytes) {
  using Clock = std::chrono::steady_clock;
  const size_t calls = std::max<size_t>(kBytesPerRound / bytes.size(), 1);
  auto best = Clock::duration::max();
  uint32_t crc = 0;
  for (const auto end = Clock::now() + kTimePerSize; Clock::now() < end;) {
    const auto start = Clock::now();
    for (size_t call = 0; call < calls; ++call) crc = kernel.update(crc, bytes.data(), bytes.size());
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double, std::nano>(best).count() / static_cast<double>(calls);
}

void run() {
  const std::vector storage(kSizes.back(), std::byte{0x3c});
  for (const CrcKernel* kernel : allCrcKernels()) {
    if (!kernel->runsHere()) continue;
    for (const size_t size : kSizes) {
      const double time = nanosecondsPerCall(*kernel, std::span(storage).first(size));
      std::printf("%-8s %9zu bytes %12.1f ns %6.1f GB/s\n", kernel->name.data(), size, time,
                  static_cast<double>(size) / time);
    }
  }
}

}  // namespace
}  // namespace weft::base

int main() { weft::base::run(); }
