// One collective on floats, as one rank sees it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "cli/bench/options.h"

namespace weft::cli {

using Floats = std::span<float>;

struct Workload {
  // The largest that fits in `bytes`. All-gather and reduce-scatter need equal shares, of at least one element.
  static Workload fit(Operation operation, int rank, int ranks, size_t bytes) {
    const size_t unit = operation == Operation::AllReduce ? 1 : static_cast<size_t>(ranks);
    return {operation, rank, ranks, std::max<size_t>(bytes / sizeof(float) / unit, 1) * unit};
  }

  [[nodiscard]] size_t bytes() const { return elements * sizeof(float); }
  [[nodiscard]] size_t startOfShare(int owner) const {
    return elements * static_cast<size_t>(owner) / static_cast<size_t>(ranks);
  }
  [[nodiscard]] Floats shareOf(int owner, Floats whole) const {
    return whole.subspan(startOfShare(owner), startOfShare(owner + 1) - startOfShare(owner));
  }

  Operation operation = Operation::AllReduce;
  int rank = 0;
  int ranks = 1;
  size_t elements = 0;  // in the whole array
};

// Both are as long as the whole array. An all-gather reads only this rank's share of the input, and a reduce-scatter
// promises only that share of the output.
struct Operands {
  Floats input;
  Floats output;
};

}  // namespace weft::cli
