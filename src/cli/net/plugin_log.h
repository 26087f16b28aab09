#pragma once

#include "nccl/types.h"

namespace weft::cli {

// A logger that shows a plugin's warnings on standard error, and its INFO lines too if `verbose`. The ABI gives a
// logger no context, so the arguments hold for the whole process: call this before any plugin runs.
nccl::Logger makePluginLogger(int rank, bool verbose);

}  // namespace weft::cli
