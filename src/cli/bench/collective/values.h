// Inputs for collectives whose right result every rank can work out alone. They depend on the rank, on the
// position and on a key. Floats have the signs and exponents of a normal distribution, and mantissas just short enough
// for their sum to be exact in any order. Random bits are summed as integers.
#pragma once

#include <cstdint>
#include <optional>

#include "cli/bench/collective/workload.h"
#include "cli/bench/pattern.h"

namespace weft::cli {

inline constexpr int kBf16Bits = 8;
inline constexpr int kMostRanksSummingBf16 = 1 << kBf16Bits / 2;  // each keeps half of its bits

// Seeds of the values.
struct Keys {
  uint64_t markers = 0;     // for the elements of Coverage::Markers: one in every 16 KiB, and in every share
  uint64_t background = 0;  // for all others
};

struct WrongValue {
  size_t element = 0;
  uint32_t found = 0;
  uint32_t expected = 0;
};

void writeInput(const Workload& workload, Floats input, Keys keys, Coverage coverage);
std::optional<WrongValue> findWrongOutput(const Workload& workload, Floats output, Keys keys, Coverage coverage);

}  // namespace weft::cli
