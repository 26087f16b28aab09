// What a host tells rank 0 of itself before the trials.
#pragma once

#include "cli/check/wire.h"
#include "weft/status.h"

namespace weft::cli {

// Its NICs, those that it has but cannot use, what must be the same on all hosts, and the keptWarnings(). It starts
// libfabric and a GPU, so it is for a child process.
Result<Reply> surveyHost(const Task& task);

}  // namespace weft::cli
