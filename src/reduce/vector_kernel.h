// The vector kernel, written once on the compiler's vector types.
//
// A template cannot take its instruction set as a parameter, so each set includes this text in a namespace of its own,
// where its target is in force. Before that it includes kernel.h, narrow_float.h, <cstring> and <type_traits>, and
// defines `kVectorBytes` and `Fp16`, the CPU's conversions between fp16 and fp32.

#include "reduce/vector_formats.h"

// A block's totals stay in registers while every input passes by, so each byte is read once and written once.
inline constexpr size_t kVectorsPerBlock = 4;
inline constexpr size_t kCacheLineBytes = 64;
// Hardware prefetchers track only a few streams, and stop at page boundaries.
inline constexpr size_t kPrefetchBytes = 384;

template <Reduction Operation, class Values>
Values apply(Values a, Values b) {
  constexpr bool kMax = Operation == Reduction::Max;
  if constexpr (Operation == Reduction::Sum) {
    return a + b;
  } else if constexpr (Operation == Reduction::Product) {
    return a * b;
  } else if constexpr (std::is_integral_v<std::remove_reference_t<decltype(a[0])>>) {
    return (kMax ? a > b : a < b) ? a : b;
  } else {
    using Bits = decltype(isNan(a));
    const Values winner = ((kMax ? a > b : a < b) | isNan(b)) ? a : b;
    // Equal values differ at most in the sign of a zero.
    const auto aBits = reinterpret_cast<Bits>(a);
    const auto bBits = reinterpret_cast<Bits>(b);
    return a == b ? reinterpret_cast<Values>(kMax ? aBits & bBits : aBits | bBits) : winner;
  }
}

template <Reduction Operation>
Interleaved apply(Interleaved a, Interleaved b) {
  return {apply<Operation>(a.even, b.even), apply<Operation>(a.odd, b.odd)};
}

template <class Format>
inline constexpr size_t kBlockBytes = kVectorsPerBlock * sizeof(typename Format::Packed);

template <class Format>
auto load(const std::byte* block, size_t index) {
  typename Format::Packed packed;
  std::memcpy(&packed, block + index * sizeof packed, sizeof packed);
  return Format::widen(packed);
}

template <class Format>
void prefetch(const std::byte* block) {
#pragma GCC unroll 4
  for (size_t line = 0; line < kBlockBytes<Format>; line += kCacheLineBytes) __builtin_prefetch(block + line, 0, 2);
}

template <class Format, Reduction Operation>
[[gnu::flatten]] void foldBlocks(const Task& task) {
  const std::byte* const first = task.inputs.front();
  const std::span<const std::byte* const> others = task.inputs.subspan(1);
  std::byte* const output = task.output;
  const size_t bytes = task.elements * widthOf(task.type);
  const size_t lastBlock = bytes - kBlockBytes<Format>;

  // Loads that straddle cache lines are slow, and the inputs are likely to be aligned alike.
  const size_t misalignment = reinterpret_cast<uintptr_t>(first) % sizeof(typename Format::Packed);
  const size_t skew = misalignment % widthOf(task.type) == 0 ? misalignment : 0;

  // The first and last blocks may overlap their neighbours. That is harmless: they write the same results again.
  for (size_t start = 0; start < bytes + skew; start += kBlockBytes<Format>) {
    const size_t offset = std::min(std::max(start, skew) - skew, lastBlock);
    const size_t ahead = std::min(offset + kPrefetchBytes, lastBlock);
    decltype(load<Format>(first, 0)) totals[kVectorsPerBlock];

    prefetch<Format>(output + ahead);
    prefetch<Format>(first + ahead);
#pragma GCC unroll 4
    for (size_t i = 0; i < kVectorsPerBlock; ++i) totals[i] = load<Format>(first + offset, i);

    for (const std::byte* input : others) {
      prefetch<Format>(input + ahead);
#pragma GCC unroll 4
      for (size_t i = 0; i < kVectorsPerBlock; ++i) {
        totals[i] = apply<Operation>(totals[i], load<Format>(input + offset, i));
      }
    }

#pragma GCC unroll 4
    for (size_t i = 0; i < kVectorsPerBlock; ++i) {
      const typename Format::Packed packed = Format::narrow(totals[i]);
      std::memcpy(output + offset + i * sizeof packed, &packed, sizeof packed);
    }
  }
}

// Signed integers are added and multiplied as unsigned ones, which wrap.
template <class Format, class ArithmeticFormat = Format>
void foldAs(const Task& task) {
  if (task.elements * widthOf(task.type) < kBlockBytes<Format>) return kScalarKernel.fold(task);
  switch (task.reduction) {
    case Reduction::Sum:
      return foldBlocks<ArithmeticFormat, Reduction::Sum>(task);
    case Reduction::Product:
      return foldBlocks<ArithmeticFormat, Reduction::Product>(task);
    case Reduction::Max:
      return foldBlocks<Format, Reduction::Max>(task);
    case Reduction::Min:
      return foldBlocks<Format, Reduction::Min>(task);
  }
}

inline void fold(const Task& task) {
  switch (task.type) {
    case DataType::Int8:
      return foldAs<Plain<int8_t>, Plain<uint8_t>>(task);
    case DataType::Uint8:
      return foldAs<Plain<uint8_t>>(task);
    case DataType::Int32:
      return foldAs<Plain<int32_t>, Plain<uint32_t>>(task);
    case DataType::Uint32:
      return foldAs<Plain<uint32_t>>(task);
    case DataType::Int64:
      return foldAs<Plain<int64_t>, Plain<uint64_t>>(task);
    case DataType::Uint64:
      return foldAs<Plain<uint64_t>>(task);
    case DataType::Float16:
      return foldAs<PackedFloat16>(task);
    case DataType::Float32:
      return foldAs<Plain<float>>(task);
    case DataType::Float64:
      return foldAs<Plain<double>>(task);
    case DataType::BFloat16:
      return foldAs<PackedBFloat16>(task);
    case DataType::Float8E4M3:
      return foldAs<PackedFloat8<Float8E4M3>>(task);
    case DataType::Float8E5M2:
      return foldAs<PackedFloat8<Float8E5M2>>(task);
  }
}
