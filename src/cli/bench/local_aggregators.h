#pragma once

#include <memory>
#include <vector>

#include "cli/launch/child_process.h"

namespace weft::cli {

// Starts aggregators on loopback for local ranks, and sets the variables that lead the ranks to them.
Result<std::vector<std::unique_ptr<ChildProcess>>> startLocalAggregators(int count, bool verbose, Seconds timeout);

}  // namespace weft::cli
