// The reference, which defines the result. It also serves CPUs without a vector kernel, and the shortest inputs.
#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>

#include "reduce/kernel.h"
#include "reduce/narrow_float.h"

namespace weft::reduce {
namespace scalar {
namespace {

template <class Number>
struct Integer {
  using Code = Number;

  static Number widen(Code code) { return code; }
  static Code narrow(Number value) { return value; }
};

template <class Number, class Bits>
struct WideFloat {
  using Code = Bits;

  static Number widen(Code code) { return std::bit_cast<Number>(code); }
  static Code narrow(Number value) {
    return std::isnan(value) ? std::numeric_limits<Code>::max() >> 1 : std::bit_cast<Code>(value);
  }
};

template <std::integral Number>
Number apply(Reduction reduction, Number a, Number b) {
  if (reduction == Reduction::Sum) return static_cast<Number>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  if (reduction == Reduction::Product) return static_cast<Number>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return reduction == Reduction::Max ? std::max(a, b) : std::min(a, b);
}

template <std::floating_point Number>
Number apply(Reduction reduction, Number a, Number b) {
  if (reduction == Reduction::Sum) return a + b;
  if (reduction == Reduction::Product) return a * b;
  if (std::isnan(a)) return b;
  if (std::isnan(b)) return a;
  const bool ascending = a == b ? std::signbit(a) : a < b;
  return ascending == (reduction == Reduction::Max) ? b : a;
}

template <class Format>
auto load(const std::byte* array, size_t index) {
  typename Format::Code code;
  std::memcpy(&code, array + index * sizeof code, sizeof code);
  return Format::widen(code);
}

template <class Format>
void foldAs(const Task& task) {
  const std::span<const std::byte* const> others = task.inputs.subspan(1);
  for (size_t index = 0; index < task.elements; ++index) {
    auto total = load<Format>(task.inputs.front(), index);
    for (const std::byte* input : others) total = apply(task.reduction, total, load<Format>(input, index));
    const typename Format::Code code = Format::narrow(total);
    std::memcpy(task.output + index * sizeof code, &code, sizeof code);
  }
}

void fold(const Task& task) {
  switch (task.type) {
    case DataType::Int8:
      return foldAs<Integer<int8_t>>(task);
    case DataType::Uint8:
      return foldAs<Integer<uint8_t>>(task);
    case DataType::Int32:
      return foldAs<Integer<int32_t>>(task);
    case DataType::Uint32:
      return foldAs<Integer<uint32_t>>(task);
    case DataType::Int64:
      return foldAs<Integer<int64_t>>(task);
    case DataType::Uint64:
      return foldAs<Integer<uint64_t>>(task);
    case DataType::Float16:
      return foldAs<Float16>(task);
    case DataType::Float32:
      return foldAs<WideFloat<float, uint32_t>>(task);
    case DataType::Float64:
      return foldAs<WideFloat<double, uint64_t>>(task);
    case DataType::BFloat16:
      return foldAs<BFloat16>(task);
    case DataType::Float8E4M3:
      return foldAs<Float8E4M3>(task);
    case DataType::Float8E5M2:
      return foldAs<Float8E5M2>(task);
  }
}

}  // namespace
}  // namespace scalar

constinit const Kernel kScalarKernel{"scalar", [] { return true; }, scalar::fold};

}  // namespace weft::reduce
