// The floating-point formats that are narrower than fp32, and their conversions, one value at a time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace weft::reduce {

inline constexpr int kFloatFractionBits = 23;
inline constexpr int kFloatBias = 127;
inline constexpr uint32_t kFloatMagnitude = 0x7fffffff;
inline constexpr uint32_t kFloatInfinity = 0x7f800000;

// A code is a value's bit pattern: sign, exponent and fraction. `kLargest` is the code of the largest finite magnitude.
// The next code is infinity, if the format has one, and the rest are NaNs.
template <class CodeType, int FractionBits, bool HasInfinity>
struct NarrowFloat {
  using Code = CodeType;

  static constexpr int kBits = 8 * sizeof(Code);
  static constexpr int kFractionBits = FractionBits;
  static constexpr int kDroppedBits = kFloatFractionBits - kFractionBits;
  static constexpr int kBias = (1 << (kBits - kFractionBits - 2)) - 1;
  static constexpr uint32_t kRebias = uint32_t{kFloatBias - kBias} << kFloatFractionBits;

  static constexpr uint32_t kSign = 1U << (kBits - 1);
  static constexpr uint32_t kNan = kSign - 1;
  static constexpr uint32_t kSmallestNormal = 1U << kFractionBits;
  static constexpr uint32_t kLargest = HasInfinity ? kNan - kSmallestNormal : kNan - 1;
  // CUDA's conversions saturate to fp8, and overflow to infinity in 16 bits.
  static constexpr uint32_t kOverflow = kBits == 8 ? kLargest : kLargest + 1;

  // The fp32 bits of a normal magnitude.
  static constexpr uint32_t widenNormal(uint32_t magnitude) { return (magnitude << kDroppedBits) + kRebias; }

  static constexpr float widen(Code code) {
    const float magnitude = widenMagnitude(code & kNan);
    return (code & kSign) != 0 ? -magnitude : magnitude;
  }

  // To nearest, ties to even.
  static constexpr Code narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & kFloatMagnitude;
    if (magnitude > kFloatInfinity) return kNan;
    return static_cast<Code>((bits == magnitude ? 0 : kSign) | std::min(roundMagnitude(magnitude), kOverflow));
  }

 private:
  static constexpr float widenMagnitude(uint32_t magnitude) {
    if (HasInfinity && magnitude == kLargest + 1) return std::numeric_limits<float>::infinity();
    if (magnitude > kLargest) return std::numeric_limits<float>::quiet_NaN();
    if (magnitude >= kSmallestNormal) return std::bit_cast<float>(widenNormal(magnitude));
    return static_cast<float>(magnitude) / kSmallestNormal * std::bit_cast<float>(widenNormal(kSmallestNormal));
  }

  static constexpr uint32_t roundMagnitude(uint32_t magnitude) {
    const int floatExponent = std::max(static_cast<int>(magnitude >> kFloatFractionBits), 1);
    const uint32_t significand = magnitude - (static_cast<uint32_t>(floatExponent - 1) << kFloatFractionBits);
    const int exponent = floatExponent - kFloatBias + kBias;
    const int dropped = std::min(kDroppedBits + std::max(1 - exponent, 0), 31);  // a subnormal keeps fewer bits

    const uint32_t kept = significand >> dropped;
    const uint32_t rest = significand - (kept << dropped);
    const uint32_t half = 1U << (dropped - 1);
    const bool up = rest > half || (rest == half && kept % 2 == 1);
    // The leading one of the significand, and a carry out of it, add to the exponent.
    return (static_cast<uint32_t>(std::max(exponent - 1, 0)) << kFractionBits) + kept + (up ? 1 : 0);
  }
};

using Float16 = NarrowFloat<uint16_t, 10, true>;
using BFloat16 = NarrowFloat<uint16_t, 7, true>;
using Float8E4M3 = NarrowFloat<uint8_t, 3, false>;
using Float8E5M2 = NarrowFloat<uint8_t, 2, true>;

}  // namespace weft::reduce
