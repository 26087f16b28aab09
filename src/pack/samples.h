// Values such as a training job sends, for benchmarks and tests. Constants and counters would flatter packing.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace weft::pack {

// All but the last are normally distributed.
enum class Values : uint8_t { Bf16, Fp32, Bf16InFp32, RandomBits };
inline constexpr std::array<std::string_view, 4> kValuesNames{"bf16", "fp32", "bf16-in-fp32", "random"};

constexpr std::string_view nameOf(Values values) { return kValuesNames[static_cast<size_t>(values)]; }

inline float fromBf16(uint32_t code) { return std::bit_cast<float>(code << 16); }

// Turns the low 16 of some random bits into a bf16 of the standard normal distribution.
inline uint16_t normalBf16(uint64_t bits) {
  constexpr size_t kSign = 0x8000;
  static const std::array<uint16_t, kSign> kQuantiles = [] {
    std::array<uint16_t, kSign> quantiles{};
    size_t filled = 0;
    for (uint16_t code = 0; filled < kSign; ++code) {
      const long below = std::lround(std::erf(static_cast<double>(fromBf16(code + 1U)) / std::numbers::sqrt2) * kSign);
      while (filled < static_cast<size_t>(below)) quantiles[filled++] = code;
    }
    return quantiles;
  }();
  return static_cast<uint16_t>((bits & kSign) | kQuantiles[bits % kSign]);
}

// Turns eight random bytes into eight bytes of values.
inline uint64_t sampleWord(Values values, uint64_t bits) {
  if (values == Values::RandomBits) return bits;
  const auto normalAt = [&](int shift) { return uint64_t{normalBf16(bits >> shift)} << shift; };
  const uint64_t highHalves = normalAt(16) | normalAt(48);
  if (values == Values::Bf16) return highHalves | normalAt(0) | normalAt(32);
  return values == Values::Fp32 ? highHalves | (bits & 0x0000ffff0000ffff) : highHalves;
}

}  // namespace weft::pack
