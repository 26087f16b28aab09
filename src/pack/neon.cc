#if defined(__AARCH64EL__)

#include <arm_neon.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "pack/format.h"
#include "pack/kernel.h"
#include "pack/shuffles.h"

namespace weft::pack {
namespace neon {
namespace {

using Vector = uint8x16_t;
using Mask = uint16_t;

// Each byte has its own bit of a Mask's byte.
[[gnu::always_inline]] inline Vector bitOfEachByte() { return vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)); }

[[gnu::always_inline]] inline Mask equal(Vector a, Vector b) {
  const Vector bits = vceqq_u8(a, b) & bitOfEachByte();
  return vaddvq_u16(vreinterpretq_u16_u8(vzip1q_u8(bits, vextq_u8(bits, bits, 8))));
}

[[gnu::always_inline]] inline Vector select(Mask mask, Vector chosen, Vector other) {
  const Vector spread = vcombine_u8(vdup_n_u8(static_cast<uint8_t>(mask)), vdup_n_u8(static_cast<uint8_t>(mask >> 8)));
  return vbslq_u8(vtstq_u8(spread, bitOfEachByte()), chosen, other);
}

[[gnu::always_inline]] inline void compress(Vector vector, Mask mask, uint8_t* to) {
  const unsigned low = mask % 256U;
  vst1_u8(to, vtbl1_u8(vget_low_u8(vector), vcreate_u8(kShuffles.compressing[low])));
  vst1_u8(to + __builtin_popcount(low), vtbl1_u8(vget_high_u8(vector), vcreate_u8(kShuffles.compressing[mask / 256U])));
}

[[gnu::always_inline]] inline Vector expand(Mask mask, const uint8_t* from) {
  const unsigned low = mask % 256U;
  return vcombine_u8(vtbl1_u8(vld1_u8(from), vcreate_u8(kShuffles.expanding[low])),
                     vtbl1_u8(vld1_u8(from + __builtin_popcount(low)), vcreate_u8(kShuffles.expanding[mask / 256U])));
}

#include "pack/vector_kernel.h"

}  // namespace
}  // namespace neon

constinit const Kernel kNeonKernel{"NEON", [] { return true; }, neon::looksPackable, neon::packBlock,
                                   neon::unpackBlock};

}  // namespace weft::pack

#endif
