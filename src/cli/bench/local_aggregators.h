// Aggregators for local ranks: child processes on loopback, none of which outlives this one.
#pragma once

#include <vector>

#include "cli/clock.h"
#include "cli/launch/child_process.h"
#include "cli/launch/tcp.h"
#include "weft/status.h"

namespace weft::cli {

class LocalAggregators {
 public:
  // Starts them, and sets the variables that lead ranks to them. Call it before any thread is started.
  Result<void> start(int count, bool verbose, Seconds timeout);

 private:
  struct Child {
    ChildProcess process;
    Socket output;
  };

  Result<void> spawn(bool verbose);

  std::vector<Child> children_;
};

}  // namespace weft::cli
