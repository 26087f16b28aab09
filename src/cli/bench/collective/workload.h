// One collective on floats as one rank sees it, and the interface of the algorithms that carry it out.
#pragma once

#include <span>

#include "cli/bench/bench.h"
#include "cli/launch/rank_group.h"
#include "cli/net/memory.h"

namespace weft::cli {

using Floats = std::span<float>;  // an element may also hold two bf16, or an integer

struct Workload {
  // The largest that fits in `bytes`. All-gather and reduce-scatter need an equal, non-empty share for each rank.
  static Workload fit(const BenchOptions& options, int rank, int ranks, size_t bytes) {
    const size_t unit = options.operation == Operation::AllReduce ? 1 : static_cast<size_t>(ranks);
    return {options.operation, options.pass.values, rank, ranks,
            std::max<size_t>(bytes / sizeof(float) / unit, 1) * unit};
  }

  [[nodiscard]] size_t bytes() const { return elements * sizeof(float); }
  [[nodiscard]] size_t startOfShare(int owner) const {
    return elements * static_cast<size_t>(owner) / static_cast<size_t>(ranks);
  }
  [[nodiscard]] Floats shareOf(int owner, Floats whole) const {
    return whole.subspan(startOfShare(owner), startOfShare(owner + 1) - startOfShare(owner));
  }

  Operation operation = Operation::AllReduce;
  pack::Values values = pack::Values::Fp32;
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

// Runs collectives, one in each of several slots. All ranks start the same ones in the same order. start() and test()
// do not block.
class Algorithm : public Interface {
 public:
  // All ranks call it together. All operands must lie in `memory`, which must outlive this object.
  virtual Result<void> connect(RankGroup& group, int device, const Memory& memory) = 0;
  // The slot must be free.
  virtual Result<void> start(size_t slot, const Workload& workload, const Operands& operands) = 0;
  // Makes progress in all slots. Returns whether the collective in `slot`, which must be the oldest, is done.
  virtual Result<bool> test(size_t slot) = 0;
};

}  // namespace weft::cli
