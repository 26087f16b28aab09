// weft stats: the counters of the jobs and aggregators on this host.
#pragma once

#include "cli/stats/options.h"
#include "weft/status.h"

namespace weft::cli {

Result<void> run(const StatsOptions& options);

}  // namespace weft::cli
