#pragma once

#include "nccl/types.h"
#include "weft/status.h"

namespace weft::cli {

// Turns what a plugin's function returned into an error that names both.
Result<void> checkCall(const char* call, nccl::Result code);

}  // namespace weft::cli
