#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>

#include <cstring>
#include <type_traits>

#include "base/target.h"
#include "reduce/kernel.h"
#include "reduce/narrow_float.h"

namespace weft::reduce {
namespace avx2 {
namespace {

bool runsHere() {
  // clang 14 does not know F16C by name.
  unsigned unused = 0;
  unsigned features = 0;
  return __builtin_cpu_supports("avx2") && __get_cpuid(1, &unused, &unused, &features, &unused) != 0 &&
         (features & bit_F16C) != 0;
}

WEFT_BEGIN_TARGET("avx2,f16c")

constexpr size_t kVectorBytes = 32;

struct Fp16 {
  using Narrow = __m128i;
  using Wide = __m256;

  static Wide widen(Narrow codes) { return _mm256_cvtph_ps(codes); }
  static Narrow narrow(Wide values) { return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT); }
};

#include "reduce/vector_kernel.h"

WEFT_END_TARGET

}  // namespace
}  // namespace avx2

constinit const Kernel kAvx2Kernel{"AVX2", avx2::runsHere, avx2::fold};

}  // namespace weft::reduce

#endif
