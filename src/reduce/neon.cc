#if defined(__AARCH64EL__)

#include <arm_neon.h>

#include <cstring>
#include <type_traits>

#include "reduce/kernel.h"
#include "reduce/narrow_float.h"

namespace weft::reduce {
namespace neon {
namespace {

constexpr size_t kVectorBytes = 16;

struct Fp16 {
  using Narrow = uint16x4_t;
  using Wide = float32x4_t;

  static Wide widen(Narrow codes) { return vcvt_f32_f16(vreinterpret_f16_u16(codes)); }
  static Narrow narrow(Wide values) { return vreinterpret_u16_f16(vcvt_f16_f32(values)); }
};

#include "reduce/vector_kernel.h"

}  // namespace
}  // namespace neon

// Every AArch64 CPU has it.
constinit const Kernel kNeonKernel{"NEON", [] { return true; }, neon::fold};

}  // namespace weft::reduce

#endif
