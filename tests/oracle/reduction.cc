#include "oracle/reduction.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

namespace weft::oracle {
namespace {

struct Layout {
  const char* name;
  size_t width;
  int fractionBits = 0;
};

constexpr std::array<Layout, kTypes> kLayouts{{{"int8", 1},
                                               {"uint8", 1},
                                               {"int32", 4},
                                               {"uint32", 4},
                                               {"int64", 8},
                                               {"uint64", 8},
                                               {"fp16", 2, 10},
                                               {"fp32", 4, 23},
                                               {"fp64", 8, 52},
                                               {"bf16", 2, 7},
                                               {"fp8 e4m3", 1, 3},
                                               {"fp8 e5m2", 1, 2}}};

const Layout& layoutOf(Type type) { return kLayouts[static_cast<size_t>(type)]; }
uint64_t signOf(Type type) { return uint64_t{1} << (8 * widthOf(type) - 1); }

// The finite magnitudes by code, and then the one that would come next if the exponent had no limit.
std::vector<double> tabulate(Type type) {
  const int steps = 1 << layoutOf(type).fractionBits;
  const int codes = static_cast<int>(signOf(type));
  const int bias = codes / steps / 2 - 1;
  std::vector<double> table(static_cast<size_t>(type == Type::E4M3 ? codes : codes - steps + 1));
  for (size_t code = 1; code < table.size(); ++code) {
    const int exponent = std::max(static_cast<int>(code - 1) / steps, 1) - bias;
    table[code] = table[code - 1] + std::ldexp(1.0 / steps, exponent);
  }
  return table;
}

const std::vector<double>& magnitudesOf(Type type) {
  static const std::array tables{tabulate(Type::Float16), tabulate(Type::BFloat16), tabulate(Type::E4M3),
                                 tabulate(Type::E5M2)};
  return tables[type == Type::Float16 ? 0 : type == Type::BFloat16 ? 1 : type == Type::E4M3 ? 2 : 3];
}

uint64_t nearestMagnitude(Type type, double magnitude) {
  const std::vector<double>& table = magnitudesOf(type);
  const auto above = static_cast<size_t>(std::upper_bound(table.begin(), table.end() - 1, magnitude) - table.begin());
  const double middle = (table[above - 1] + table[above]) / 2;
  const size_t nearest = magnitude > middle || (magnitude == middle && above % 2 == 0) ? above : above - 1;
  return widthOf(type) == 1 ? std::min(nearest, table.size() - 2) : nearest;
}

double applyToFloats(Type type, Operation operation, double a, double b) {
  if (operation == Operation::Sum || operation == Operation::Product) {
    // A double has more than twice a float's digits, so rounding it again gives what float arithmetic would.
    const double result = operation == Operation::Sum ? a + b : a * b;
    return type == Type::Float64 ? result : static_cast<float>(result);
  }
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  if (a == 0 && b == 0) return operation == Operation::Max ? a + b : -(-a - b);
  return operation == Operation::Max ? std::max(a, b) : std::min(a, b);
}

uint64_t applyToIntegers(Type type, Operation operation, uint64_t a, uint64_t b) {
  if (operation == Operation::Sum) return a + b;
  if (operation == Operation::Product) return a * b;
  const uint64_t flip = type == Type::Int8 || type == Type::Int32 || type == Type::Int64 ? signOf(type) : 0;
  return ((a ^ flip) > (b ^ flip)) == (operation == Operation::Max) ? a : b;
}

uint64_t scramble(uint64_t bits) {
  for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 31)) * 0x9e3779b97f4a7c15 + 1;
  return bits ^ (bits >> 29);
}

uint64_t sample(Type type, uint64_t random) {
  const uint64_t sign = signOf(type);
  const uint64_t unit = uint64_t{1} << layoutOf(type).fractionBits;
  const uint64_t bits = scramble(random);
  const uint64_t kind = random % 64;
  const std::array<uint64_t, 7> edges{0, 0, 1, unit, sign - unit - 1, sign - unit, sign - 1};
  if (kind < edges.size()) return (bits & sign) | edges[kind];
  if (kind < 12 || !isFloat(type)) return bits;
  return (bits & sign) | (sign / 2 - 3 * unit + bits % (5 * unit));
}

}  // namespace

const char* nameOf(Type type) { return layoutOf(type).name; }
const char* nameOf(Operation operation) {
  return std::array{"sum", "product", "max", "min"}[static_cast<size_t>(operation)];
}
size_t widthOf(Type type) { return layoutOf(type).width; }
bool isFloat(Type type) { return layoutOf(type).fractionBits != 0; }

double valueOf(Type type, uint64_t code) {
  if (type == Type::Float64) return std::bit_cast<double>(code);
  if (type == Type::Float32) return std::bit_cast<float>(static_cast<uint32_t>(code));
  const std::vector<double>& table = magnitudesOf(type);
  const uint64_t index = code & (signOf(type) - 1);
  const bool infinite = index == table.size() - 1 && type != Type::E4M3;
  const double magnitude = index < table.size() - 1 ? table[index] : infinite ? HUGE_VAL : std::nan("");
  return index == code ? magnitude : -magnitude;
}

uint64_t nearestCode(Type type, double value) {
  if (std::isnan(value)) return signOf(type) - 1;
  if (type == Type::Float64) return std::bit_cast<uint64_t>(value);
  if (type == Type::Float32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return (std::signbit(value) ? signOf(type) : 0) | nearestMagnitude(type, std::fabs(value));
}

static_assert(std::endian::native == std::endian::little);

uint64_t codeAt(Type type, const std::byte* array, size_t index) {
  const size_t width = widthOf(type);
  uint64_t code = 0;
  for (size_t i = 0; i < width; ++i) code |= std::to_integer<uint64_t>(array[index * width + i]) << (8 * i);
  return code;
}

void setCodeAt(Type type, std::byte* array, size_t index, uint64_t code) {
  const size_t width = widthOf(type);
  for (size_t i = 0; i < width; ++i) array[index * width + i] = static_cast<std::byte>(code >> (8 * i));
}

void fillWithSamples(Type type, uint64_t seed, std::byte* array, size_t elements) {
  const uint64_t start = scramble(seed);
  for (size_t index = 0; index < elements; ++index)
    setCodeAt(type, array, index, sample(type, scramble(start + index)));
}

void reduce(Type type, Operation operation, std::span<const std::byte* const> inputs, std::byte* output,
            size_t elements) {
  const std::span<const std::byte* const> others = inputs.subspan(1);
  for (size_t index = 0; index < elements; ++index) {
    uint64_t code = codeAt(type, inputs.front(), index);
    if (!isFloat(type)) {
      for (const std::byte* input : others) code = applyToIntegers(type, operation, code, codeAt(type, input, index));
    } else if (!others.empty()) {
      double total = valueOf(type, code);
      for (const std::byte* input : others) {
        total = applyToFloats(type, operation, total, valueOf(type, codeAt(type, input, index)));
      }
      code = nearestCode(type, total);
    }
    setCodeAt(type, output, index, code);
  }
}

}  // namespace weft::oracle
