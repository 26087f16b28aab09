#pragma once

#include <cstddef>
#include <span>

#include "weft/collective.h"

namespace weft::reduce {

// output[i] = ((inputs[0][i] op inputs[1][i]) op inputs[2][i]) and so on, with the same bits on every CPU.
// Takes one input or more, at any alignment. `output` overlaps none of them. Thread-safe, and never allocates.
// docs/numerics.md has the rules for rounding, NaN and overflow.
void combine(DataType type, Reduction reduction, std::span<const std::byte* const> inputs, std::byte* output,
             size_t elements);

}  // namespace weft::reduce
