// The implementations of crc32c, one for each set of instructions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace weft::base {

struct CrcKernel {
  // Takes and returns the CRC's register, which is the complement of the checksum.
  using Update = uint32_t (*)(uint32_t crc, const std::byte* data, size_t bytes);

  std::string_view name;
  bool (*runsHere)();
  Update update;
};

// The fastest comes first. The last is portable.
std::span<const CrcKernel* const> allCrcKernels();

extern const CrcKernel kAvx512CrcKernel;
extern const CrcKernel kAvx2CrcKernel;
extern const CrcKernel kPclmulCrcKernel;
extern const CrcKernel kPmullCrcKernel;
extern const CrcKernel kArmCrcKernel;

// Multiplies by x^power, modulo the CRC's polynomial. Bit 31 is the coefficient of x^0.
constexpr uint32_t timesPowerOfX(uint32_t polynomial, size_t power) {
  constexpr uint32_t kCastagnoli = 0x82f63b78;
  for (; power > 0; --power) polynomial = polynomial >> 1 ^ (polynomial % 2 != 0 ? kCastagnoli : 0);
  return polynomial;
}

}  // namespace weft::base
