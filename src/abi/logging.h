#pragma once

#include "nccl/types.h"

namespace weft::abi {

// Sends the log to NCCL from now on. If NCCL would hide warnings, each is also printed once, on standard error.
void logTo(nccl::Logger logger);

// Warns of an exception that reached the ABI. Allocates nothing, as memory may be what ran out.
void warnOfException(const char* what) noexcept;

}  // namespace weft::abi
