// weft bench: latency and bandwidth between pairs of ranks.
#pragma once

#include "cli/bench/options.h"
#include "weft/status.h"

namespace weft::cli {

Result<void> run(const BenchOptions& options);

}  // namespace weft::cli
