#pragma once

#include <cstddef>

#include "cli/bench/collective/workload.h"
#include "weft/interface.h"
#include "weft/status.h"

namespace weft::cli {

// Runs collectives, one in each of several slots. No call waits. All ranks start the same ones in the same order.
class Algorithm : public Interface {
 public:
  // The slot must be free.
  virtual Result<void> start(size_t slot, const Workload& workload, const Operands& operands) = 0;
  // Moves all of them on. Returns whether that slot, which holds the oldest, has become free.
  virtual Result<bool> test(size_t slot) = 0;
};

}  // namespace weft::cli
