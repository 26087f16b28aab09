#include <algorithm>
#include <array>
#include <cstring>

#include "pack/format.h"
#include "pack/kernel.h"

namespace weft::pack {
namespace scalar {
namespace {

using Vector [[gnu::vector_size(8)]] = uint8_t;
using Mask = uint8_t;

bool has(Mask mask, size_t index) { return (mask >> index & 1) != 0; }

Mask equal(Vector a, Vector b) {
  unsigned mask = 0;
  for (size_t at = 0; at < sizeof a; ++at) mask |= (a[at] == b[at] ? 1U : 0U) << at;
  return static_cast<Mask>(mask);
}

Vector select(Mask mask, Vector chosen, Vector other) {
  for (size_t at = 0; at < sizeof other; ++at) other[at] = has(mask, at) ? chosen[at] : other[at];
  return other;
}

void compress(Vector vector, Mask mask, uint8_t* to) {
  for (size_t at = 0; at < sizeof vector; ++at) {
    *to = vector[at];
    to += has(mask, at) ? 1 : 0;
  }
}

Vector expand(Mask mask, const uint8_t* from) {
  Vector vector{};
  for (size_t at = 0; at < sizeof vector; ++at) {
    vector[at] = *from;
    from += has(mask, at) ? 1 : 0;
  }
  return vector;
}

#include "pack/vector_kernel.h"

}  // namespace
}  // namespace scalar

constinit const Kernel kScalarKernel{"scalar", [] { return true; }, scalar::looksPackable, scalar::packBlock,
                                     scalar::unpackBlock};

}  // namespace weft::pack
