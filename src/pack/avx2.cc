#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/target.h"
#include "pack/format.h"
#include "pack/kernel.h"
#include "pack/shuffles.h"

namespace weft::pack {
namespace avx2 {
namespace {

bool runsHere() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi"); }

WEFT_BEGIN_TARGET("avx2,bmi,popcnt")

using Vector [[gnu::vector_size(32)]] = uint8_t;
using Mask = uint32_t;

[[gnu::always_inline]] inline __m256i native(Vector vector) { return reinterpret_cast<__m256i>(vector); }

[[gnu::always_inline]] inline Mask equal(Vector a, Vector b) {
  return static_cast<Mask>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(native(a), native(b))));
}

[[gnu::always_inline]] inline Vector select(Mask mask, Vector chosen, Vector other) {
  constexpr int64_t kOnes = 0x0101010101010101;
  const __m256i bits = _mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
  const __m256i spread = _mm256_shuffle_epi8(_mm256_set1_epi32(static_cast<int>(mask)),
                                             _mm256_setr_epi64x(0, kOnes, 2 * kOnes, 3 * kOnes));
  const __m256i isSet = _mm256_cmpeq_epi8(spread & bits, bits);
  return reinterpret_cast<Vector>(_mm256_blendv_epi8(native(other), native(chosen), isSet));
}

// Shuffles the low eight bytes, by the low eight bits of the mask.
[[gnu::always_inline]] inline __m128i shuffle(__m128i bytes, const std::array<uint64_t, 256>& table, Mask mask) {
  return _mm_shuffle_epi8(bytes, _mm_loadu_si64(&table[mask % 256]));
}

[[gnu::always_inline]] inline void compressHalf(__m128i half, Mask mask, uint8_t* to) {
  _mm_storeu_si64(to, shuffle(half, kShuffles.compressing, mask));
  _mm_storeu_si64(to + __builtin_popcount(mask % 256),
                  shuffle(_mm_unpackhi_epi64(half, half), kShuffles.compressing, mask >> 8));
}

[[gnu::always_inline]] inline void compress(Vector vector, Mask mask, uint8_t* to) {
  compressHalf(_mm256_castsi256_si128(native(vector)), mask, to);
  compressHalf(_mm256_extracti128_si256(native(vector), 1), mask >> 16, to + __builtin_popcount(mask % 65536));
}

[[gnu::always_inline]] inline __m128i expandHalf(Mask mask, const uint8_t* from) {
  return _mm_unpacklo_epi64(
      shuffle(_mm_loadu_si64(from), kShuffles.expanding, mask),
      shuffle(_mm_loadu_si64(from + __builtin_popcount(mask % 256)), kShuffles.expanding, mask >> 8));
}

[[gnu::always_inline]] inline Vector expand(Mask mask, const uint8_t* from) {
  return reinterpret_cast<Vector>(
      _mm256_setr_m128i(expandHalf(mask, from), expandHalf(mask >> 16, from + __builtin_popcount(mask % 65536))));
}

#include "pack/vector_kernel.h"

WEFT_END_TARGET

}  // namespace
}  // namespace avx2

constinit const Kernel kAvx2Kernel{"AVX2", avx2::runsHere, avx2::looksPackable, avx2::packBlock, avx2::unpackBlock};

}  // namespace weft::pack

#endif
