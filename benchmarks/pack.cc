// pack: the ratio and the speed of each packing kernel on one core, for stripes of 256 KiB that are in its cache.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "oracle/tensors.h"
#include "pack/kernel.h"

namespace weft::pack {
namespace {

constexpr size_t kStripeBytes = 256 << 10;
constexpr std::chrono::milliseconds kTimePerCase{50};

void measure(const Kernel& kernel, const oracle::Tensor& tensor) {
  using Clock = std::chrono::steady_clock;
  const std::vector<std::byte> source = tensor.make(kStripeBytes);
  std::vector<std::byte> buffer(kStripeBytes);
  auto packing = Clock::duration::max();
  auto unpacking = Clock::duration::max();
  size_t size = 0;
  bool isRight = true;
  for (const auto end = Clock::now() + kTimePerCase; Clock::now() < end;) {
    const auto start = Clock::now();
    size = packWith(kernel, source, buffer);
    const auto middle = Clock::now();
    isRight = size == 0 || unpackWith(kernel, buffer, size);
    unpacking = std::min(unpacking, Clock::now() - middle);
    packing = std::min(packing, middle - start);
  }
  const auto nanoseconds = [](Clock::duration time) { return std::chrono::duration<double, std::nano>(time).count(); };
  std::printf("%-8s %-18s", kernel.name.data(), tensor.name);
  if (size == 0) {
    std::printf(" gives up after %.0f ns\n", nanoseconds(packing));
  } else {
    std::printf(" %8.3f times, packs %5.1f GB/s, unpacks %5.1f GB/s%s\n", kStripeBytes / static_cast<double>(size),
                kStripeBytes / nanoseconds(packing), kStripeBytes / nanoseconds(unpacking),
                isRight && buffer == source ? "" : " WRONGLY");
  }
}

}  // namespace
}  // namespace weft::pack

int main() {
  for (const weft::pack::Kernel* kernel : weft::pack::allKernels()) {
    if (!kernel->runsHere()) continue;
    for (const weft::oracle::Tensor& tensor : weft::oracle::kTensors) weft::pack::measure(*kernel, tensor);
  }
}
