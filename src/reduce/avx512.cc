#if defined(__x86_64__)

#include <immintrin.h>

#include <cstring>
#include <type_traits>

#include "base/target.h"
#include "reduce/kernel.h"
#include "reduce/narrow_float.h"

namespace weft::reduce {
namespace avx512 {
namespace {

bool runsHere() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

WEFT_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl")

constexpr size_t kVectorBytes = 64;

// The forms without a mask draw a false warning about an uninitialized value from g++ 12.
struct Fp16 {
  using Narrow = __m256i;
  using Wide = __m512;
  static constexpr __mmask16 kAllLanes = 0xffff;

  static Wide widen(Narrow codes) { return _mm512_maskz_cvtph_ps(kAllLanes, codes); }
  static Narrow narrow(Wide values) { return _mm512_maskz_cvtps_ph(kAllLanes, values, _MM_FROUND_TO_NEAREST_INT); }
};

#include "reduce/vector_kernel.h"

WEFT_END_TARGET

}  // namespace
}  // namespace avx512

constinit const Kernel kAvx512Kernel{"AVX-512", avx512::runsHere, avx512::fold};

}  // namespace weft::reduce

#endif
