#if defined(__AARCH64EL__)

#include <sys/auxv.h>

#include <cstring>
#include <utility>

#include "base/crc32c_kernel.h"

namespace weft::base {
namespace {
namespace crc_arm {

bool hasCrc() { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
bool hasPmull() { return hasCrc() && (getauxval(AT_HWCAP) & HWCAP_PMULL) != 0; }

// Assembly, because clang before 16 declares these intrinsics only if the whole file may use them.
inline uint32_t step(uint32_t crc, uint8_t word) {
  asm(".arch_extension crc\n crc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(word));
  return crc;
}
inline uint32_t step(uint32_t crc, uint16_t word) {
  asm(".arch_extension crc\n crc32ch %w0, %w0, %w1" : "+r"(crc) : "r"(word));
  return crc;
}
inline uint32_t step(uint32_t crc, uint32_t word) {
  asm(".arch_extension crc\n crc32cw %w0, %w0, %w1" : "+r"(crc) : "r"(word));
  return crc;
}
inline uint64_t step(uint64_t crc, uint64_t word) {
  asm(".arch_extension crc\n crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  return crc;
}
#include "base/crc32c_serial.h"

using Vector [[gnu::vector_size(16)]] = uint64_t;
constexpr size_t kSerialBytes = 16;

inline Vector multiplyPairs(Vector left, Vector right) {
  Vector low;
  Vector high;
  asm(".arch_extension aes\n pmull %0.1q, %1.1d, %2.1d" : "=w"(low) : "w"(left), "w"(right));
  asm(".arch_extension aes\n pmull2 %0.1q, %1.2d, %2.2d" : "=w"(high) : "w"(left), "w"(right));
  return low ^ high;
}
#include "base/crc32c_folding.h"

}  // namespace crc_arm
}  // namespace

constinit const CrcKernel kPmullCrcKernel{"PMULL", crc_arm::hasPmull, crc_arm::update};
constinit const CrcKernel kArmCrcKernel{"Arm CRC", crc_arm::hasCrc, crc_arm::updateSerially};

}  // namespace weft::base

#endif
