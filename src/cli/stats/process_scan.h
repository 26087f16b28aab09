// Finds the processes that publish counters, among those that this user may look into.
#pragma once

#include <optional>

#include "cli/clock.h"
#include "cli/stats/report.h"
#include "weft/status.h"

namespace weft::cli {

// In the order of their ids, and without rates. It fails if `onlyPid` names a process without counters.
Result<StatsReport> scanProcesses(std::optional<int> onlyPid);
// Sleeps first, and has the rates since the earlier report.
Result<StatsReport> scanAgainAfter(Seconds interval, const StatsReport& earlier, std::optional<int> onlyPid);

}  // namespace weft::cli
