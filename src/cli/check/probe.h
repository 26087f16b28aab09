// The part of the check that touches NICs. It runs in a child process, which is killed if a driver blocks it.
#pragma once

#include "cli/check/wire.h"
#include "cli/launch/channel.h"
#include "weft/status.h"

namespace weft::cli {

// Carries out a Survey, or a Listen and then the Run that comes from `parent`, and answers there.
Result<void> runProbe(const Order& first, Channel& parent, bool verbose);

}  // namespace weft::cli
