#if defined(__x86_64__)

#include <immintrin.h>

#include <cstring>
#include <utility>

#include "base/crc32c_kernel.h"
#include "base/target.h"

namespace weft::base {
namespace {
namespace crc_x86 {

bool hasPclmul() { return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul"); }
bool hasAvx2() { return hasPclmul() && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq"); }
bool hasAvx512() { return hasAvx2() && __builtin_cpu_supports("avx512f"); }

WEFT_BEGIN_TARGET("sse4.2")
inline uint32_t step(uint32_t crc, uint8_t word) { return _mm_crc32_u8(crc, word); }
inline uint32_t step(uint32_t crc, uint16_t word) { return _mm_crc32_u16(crc, word); }
inline uint32_t step(uint32_t crc, uint32_t word) { return _mm_crc32_u32(crc, word); }
inline uint64_t step(uint64_t crc, uint64_t word) { return _mm_crc32_u64(crc, word); }
#include "base/crc32c_serial.h"
WEFT_END_TARGET

namespace pclmul {
WEFT_BEGIN_TARGET("sse4.2,pclmul")
using Vector [[gnu::vector_size(16)]] = uint64_t;
constexpr size_t kSerialBytes = 32;

inline Vector multiplyPairs(Vector left, Vector right) {
  const auto a = reinterpret_cast<__m128i>(left);
  const auto b = reinterpret_cast<__m128i>(right);
  return reinterpret_cast<Vector>(_mm_clmulepi64_si128(a, b, 0x00) ^ _mm_clmulepi64_si128(a, b, 0x11));
}
#include "base/crc32c_folding.h"
WEFT_END_TARGET
}  // namespace pclmul

namespace avx2 {
WEFT_BEGIN_TARGET("sse4.2,pclmul,avx2,vpclmulqdq")
using Vector [[gnu::vector_size(32)]] = uint64_t;
constexpr size_t kSerialBytes = 32;  // on Zen 3, both units take 8 bytes in a cycle

inline Vector multiplyPairs(Vector left, Vector right) {
  const auto a = reinterpret_cast<__m256i>(left);
  const auto b = reinterpret_cast<__m256i>(right);
  return reinterpret_cast<Vector>(_mm256_clmulepi64_epi128(a, b, 0x00) ^ _mm256_clmulepi64_epi128(a, b, 0x11));
}
#include "base/crc32c_folding.h"  // NOLINT(readability-duplicate-include)
WEFT_END_TARGET
}  // namespace avx2

namespace avx512 {
WEFT_BEGIN_TARGET("sse4.2,pclmul,avx2,avx512f,vpclmulqdq")
using Vector [[gnu::vector_size(64)]] = uint64_t;
constexpr size_t kSerialBytes = 0;  // a serial part would make the vectors straddle cache lines

inline Vector multiplyPairs(Vector left, Vector right) {
  const auto a = reinterpret_cast<__m512i>(left);
  const auto b = reinterpret_cast<__m512i>(right);
  return reinterpret_cast<Vector>(_mm512_clmulepi64_epi128(a, b, 0x00) ^ _mm512_clmulepi64_epi128(a, b, 0x11));
}
#include "base/crc32c_folding.h"  // NOLINT(readability-duplicate-include)
WEFT_END_TARGET
}  // namespace avx512

}  // namespace crc_x86
}  // namespace

constinit const CrcKernel kAvx512CrcKernel{"AVX-512", crc_x86::hasAvx512, crc_x86::avx512::update};
constinit const CrcKernel kAvx2CrcKernel{"AVX2", crc_x86::hasAvx2, crc_x86::avx2::update};
constinit const CrcKernel kPclmulCrcKernel{"PCLMUL", crc_x86::hasPclmul, crc_x86::pclmul::update};

}  // namespace weft::base

#endif
