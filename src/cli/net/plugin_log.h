#pragma once

#include <string>

#include "nccl/types.h"

namespace weft::cli {

// A logger that shows a plugin's warnings on standard error, and its INFO lines too if `verbose`. The ABI gives a
// logger no context, so the arguments hold for the whole process: call this before any plugin runs.
nccl::Logger makePluginLogger(int rank, bool verbose);

// One that shows nothing unless `verbose`, for callers that make the last warning part of an error of their own.
nccl::Logger makeKeepingLogger(bool verbose);
std::string lastPluginWarning();

}  // namespace weft::cli
