// weft check: finds the dead and the slow NICs among many hosts.
#pragma once

#include "cli/check/options.h"
#include "weft/status.h"

namespace weft::cli {

Result<void> run(const CheckOptions& options);

}  // namespace weft::cli
