#pragma once

#include "cli/check/wire.h"
#include "nccl/types.h"
#include "weft/status.h"

namespace weft::cli {

// Forms a CollNet group of this rank alone on WEFT_AGGREGATORS. The reply's error says which of them it could not use,
// and why. It starts the plugin, so it is for a child process.
Result<Reply> tryAggregators(const Task& task, nccl::Logger logger);

}  // namespace weft::cli
