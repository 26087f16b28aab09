// Runs ranks as child processes, none of which outlives this one. Call it before any thread is started.
#pragma once

#include <functional>

#include "cli/clock.h"
#include "cli/launch/group.h"
#include "weft/status.h"

namespace weft::cli {

// What one rank does.
using RankMain = std::function<Result<void>(Group&)>;

Result<void> runLocalRanks(int ranks, Seconds timeout, const RankMain& rankMain);

}  // namespace weft::cli
