// Collects the hosts' counters for `weft stats --job`. They travel as the JSON that `weft stats --json` prints.
#pragma once

#include <optional>

#include "cli/stats/job.h"
#include "cli/stats/stats.h"

namespace weft::cli {

// From the files, the launcher's other ranks, or else this host alone. Of several ranks, only the first gets them.
Result<std::optional<Observations>> gatherObservations(const StatsOptions& options);

}  // namespace weft::cli
