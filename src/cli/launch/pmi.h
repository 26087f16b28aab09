// Just enough of PMI-1, the line protocol that MPICH's mpirun offers on an inherited socket, to spread one value.
#pragma once

#include <string>

#include "cli/clock.h"
#include "weft/status.h"

namespace weft::cli {

// Every rank calls it, once. The one that passes a value, which must have no spaces, gives it to all.
Result<std::string> broadcastOverPmi(int descriptor, const std::string& value, Seconds timeout);

}  // namespace weft::cli
