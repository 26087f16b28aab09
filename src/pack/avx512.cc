#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/target.h"
#include "pack/format.h"
#include "pack/kernel.h"

namespace weft::pack {
namespace avx512 {
namespace {

bool runsHere() { return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2"); }

WEFT_BEGIN_TARGET("avx512f,avx512bw,avx512vbmi2,bmi,popcnt")

using Vector [[gnu::vector_size(64)]] = uint8_t;
using Mask = uint64_t;

[[gnu::always_inline]] inline __m512i native(Vector vector) { return reinterpret_cast<__m512i>(vector); }

[[gnu::always_inline]] inline Mask equal(Vector a, Vector b) { return _mm512_cmpeq_epi8_mask(native(a), native(b)); }

[[gnu::always_inline]] inline Vector select(Mask mask, Vector chosen, Vector other) {
  return reinterpret_cast<Vector>(_mm512_mask_blend_epi8(mask, native(other), native(chosen)));
}

// The forms of these two that work on memory are many times slower on some CPUs.
[[gnu::always_inline]] inline void compress(Vector vector, Mask mask, uint8_t* to) {
  _mm512_storeu_si512(to, _mm512_mask_compress_epi8(native(vector), mask, native(vector)));
}

[[gnu::always_inline]] inline Vector expand(Mask mask, const uint8_t* from) {
  const __m512i dense = _mm512_loadu_si512(from);
  return reinterpret_cast<Vector>(_mm512_mask_expand_epi8(dense, mask, dense));
}

#include "pack/vector_kernel.h"

WEFT_END_TARGET

}  // namespace
}  // namespace avx512

constinit const Kernel kAvx512Kernel{"AVX-512", avx512::runsHere, avx512::looksPackable, avx512::packBlock,
                                     avx512::unpackBlock};

}  // namespace weft::pack

#endif
