#include "base/crc32c.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/crc32c_kernel.h"

namespace weft::base {
namespace {

constexpr std::array<uint32_t, 256> kCrcOfByte = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) table[byte] = timesPowerOfX(byte, 8);
  return table;
}();

uint32_t updateByTable(uint32_t crc, const std::byte* data, size_t bytes) {
  for (const std::byte byte : std::span(data, bytes)) {
    crc = crc >> 8 ^ kCrcOfByte[(crc ^ std::to_integer<uint32_t>(byte)) % 256];
  }
  return crc;
}

constexpr CrcKernel kPortableCrcKernel{"portable", [] { return true; }, updateByTable};

uint32_t chooseAndUpdate(uint32_t crc, const std::byte* data, size_t bytes);
constinit std::atomic<CrcKernel::Update> chosenUpdate{chooseAndUpdate};

uint32_t chooseAndUpdate(uint32_t crc, const std::byte* data, size_t bytes) {
  const auto kernels = allCrcKernels();
  const CrcKernel* best = *std::find_if(kernels.begin(), kernels.end(), [](auto* it) { return it->runsHere(); });
  chosenUpdate.store(best->update, std::memory_order_relaxed);
  return best->update(crc, data, bytes);
}

}  // namespace

std::span<const CrcKernel* const> allCrcKernels() {
#if defined(__x86_64__)
  static constexpr std::array kAll{&kAvx512CrcKernel, &kAvx2CrcKernel, &kPclmulCrcKernel, &kPortableCrcKernel};
#elif defined(__AARCH64EL__)
  static constexpr std::array kAll{&kPmullCrcKernel, &kArmCrcKernel, &kPortableCrcKernel};
#else
  static constexpr std::array kAll{&kPortableCrcKernel};
#endif
  return kAll;
}

uint32_t crc32c(std::span<const std::byte> bytes, uint32_t seed) {
  return ~chosenUpdate.load(std::memory_order_relaxed)(~seed, bytes.data(), bytes.size());
}

}  // namespace weft::base
