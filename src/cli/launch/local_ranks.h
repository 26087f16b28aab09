// Runs ranks as child processes, none of which outlives this one. Call it before any thread is started.
#pragma once

#include <functional>

#include "cli/clock.h"
#include "cli/launch/star.h"
#include "weft/status.h"

namespace weft::cli {

// What one rank does.
using StarMain = std::function<Result<void>(Star)>;

Result<void> runLocalRanks(int ranks, Seconds timeout, const StarMain& starMain);

}  // namespace weft::cli
