// Inputs for collectives whose right result every rank can work out alone. They are whole numbers, small enough for
// their sum to be exact in any order, and depend on the rank, on the position and on a key.
#pragma once

#include <cstdint>
#include <optional>

#include "cli/bench/collective/workload.h"
#include "cli/bench/pattern.h"

namespace weft::cli {

// Seeds of the values.
struct Keys {
  uint64_t markers = 0;     // for the elements of Coverage::Markers: one in every 16 KiB, and in every share
  uint64_t background = 0;  // for all others
};

struct WrongValue {
  size_t element = 0;
  float found = 0;
  float expected = 0;
};

void writeInput(const Workload& workload, Floats input, Keys keys, Coverage coverage);
std::optional<WrongValue> findWrongOutput(const Workload& workload, Floats output, Keys keys, Coverage coverage);

}  // namespace weft::cli
