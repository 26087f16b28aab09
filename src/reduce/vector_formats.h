// How each data type is widened to the vectors that accumulate it, and narrowed again. Part of vector_kernel.h.
//
// A format has `Packed`, a vector as it lies in memory, and `widen` and `narrow`. None moves a value between lanes.

template <class Element, size_t Bytes = kVectorBytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = Element;
};
template <class Element>
using Vector = typename VectorOf<Element>::Type;

using Floats = Vector<float>;
using Words = Vector<uint32_t>;
using Halves = VectorOf<uint16_t, kVectorBytes / 2>::Type;  // as many lanes as Floats

// Two adjacent elements share one vector lane in memory. Widening separates them with a shift and a mask.
struct Interleaved {
  Floats even;
  Floats odd;
};

// The comparisons that find NaNs look redundant.
// NOLINTBEGIN(misc-redundant-expression)
template <class Values>
auto isNan(Values values) {
  return values != values;
}
// NOLINTEND(misc-redundant-expression)

// Which NaN an instruction yields differs between CPUs, so every NaN becomes all ones after a clear sign.
template <class Values>
Values canonical(Values values) {
  using Mask = decltype(isNan(values));
  constexpr auto kNan = std::numeric_limits<std::conditional_t<sizeof values[0] == 4, int32_t, int64_t>>::max();
  return isNan(values) ? reinterpret_cast<Values>(Mask{} + kNan) : values;
}

// Rounds to nearest, ties to even, but leaves the low `Dropped` bits for the caller to drop.
template <int Dropped>
Words roundAbove(Words bits) {
  return bits + ((1U << (Dropped - 1)) - 1) + ((bits >> Dropped) & 1);
}

template <class Number>
struct Plain {
  using Packed = Vector<Number>;

  static Packed widen(Packed packed) { return packed; }
  static Packed narrow(Packed values) {
    if constexpr (std::is_floating_point_v<Number>) return canonical(values);
    return values;
  }
};

struct PackedFloat16 {
  using Packed = Halves;

  static Floats widen(Packed packed) {
    return reinterpret_cast<Floats>(Fp16::widen(reinterpret_cast<Fp16::Narrow>(packed)));
  }
  static Packed narrow(Floats values) {
    return reinterpret_cast<Packed>(Fp16::narrow(reinterpret_cast<Fp16::Wide>(canonical(values))));
  }
};

struct PackedBFloat16 {
  using Packed = Words;

  static Interleaved widen(Packed packed) {
    return {reinterpret_cast<Floats>(packed << 16), reinterpret_cast<Floats>(packed & 0xffff0000)};
  }
  static Packed narrow(Interleaved values) { return (rounded(values.even) >> 16) | (rounded(values.odd) & 0xffff0000); }

 private:
  static Words rounded(Floats values) {
    return isNan(values) ? Words{} + kFloatMagnitude : roundAbove<16>(reinterpret_cast<Words>(values));
  }
};

template <class Format>
struct PackedFloat8 {
  using Packed = Halves;

  static Interleaved widen(Packed packed) { return {widenHighBytes(packed << 8), widenHighBytes(packed & 0xff00)}; }
  static Packed narrow(Interleaved values) {
    return __builtin_convertvector(codes(values.even) | (codes(values.odd) << 8), Packed);
  }

 private:
  // By way of fp16, which has every fp8 value and which the CPU converts. E5M2 is its high byte.
  static Floats widenHighBytes(Halves high) {
    if constexpr (Format::kBias == Float16::kBias) return PackedFloat16::widen(high);
    const Halves magnitude = high & 0x7f00;
    const Halves scaled = (high & 0x8000) | (magnitude >> 1) | reinterpret_cast<Halves>(magnitude == 0x7f00);
    return PackedFloat16::widen(scaled) * float{1 << (Float16::kBias - Format::kBias)};
  }

  static Words codes(Floats values) {
    constexpr uint32_t kLargest = Format::widenNormal(Format::kLargest);
    constexpr uint32_t kSmallestNormal = Format::widenNormal(Format::kSmallestNormal);
    // Floats of this size are spaced as the subnormals are, so adding it rounds to one of those.
    constexpr uint32_t kAnchor = kSmallestNormal + (uint32_t{Format::kDroppedBits} << kFloatFractionBits);
    constexpr auto kAnchorValue = std::bit_cast<float>(kAnchor);

    const auto bits = reinterpret_cast<Words>(values);
    const Words magnitude = bits & kFloatMagnitude;
    const Words finite = magnitude < kLargest ? magnitude : Words{} + kLargest;
    const Words normal = roundAbove<Format::kDroppedBits>(finite - Format::kRebias) >> Format::kDroppedBits;
    const Words subnormal = reinterpret_cast<Words>(reinterpret_cast<Floats>(finite) + kAnchorValue) - kAnchor;
    const Words code = ((bits >> 24) & Format::kSign) | (finite < kSmallestNormal ? subnormal : normal);
    return isNan(values) ? Words{} + Format::kNan : code;
  }
};
