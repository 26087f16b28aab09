// For CPUs that have no instruction to compress or expand a vector, and shuffle eight bytes at a time instead.
#pragma once

#include <array>
#include <cstdint>

namespace weft::pack {

// By mask: for each of eight bytes, from the lowest, the index of the byte that goes there.
struct Shuffles {
  std::array<uint64_t, 256> compressing{};
  std::array<uint64_t, 256> expanding{};
};

inline constexpr Shuffles kShuffles = [] {
  Shuffles shuffles;
  for (unsigned mask = 0; mask < 256; ++mask) {
    for (uint64_t spread = 0, dense = 0; spread < 8; ++spread) {
      if ((mask >> spread & 1) == 0) continue;
      shuffles.compressing[mask] |= spread << 8 * dense;
      shuffles.expanding[mask] |= dense++ << 8 * spread;
    }
  }
  return shuffles;
}();

}  // namespace weft::pack
