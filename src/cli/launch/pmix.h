// Asks a PMIx launcher where rank 0 runs. Open MPI 5's mpirun tells that in no variable.
#pragma once

#include <string>
#include <vector>

#include "weft/status.h"

namespace weft::cli {

// Names or addresses of that host. Every rank must call it, since the launcher expects all or none to connect.
Result<std::vector<std::string>> askPmixForRankZero();

}  // namespace weft::cli
