// The way in for every command that runs on several ranks.
#pragma once

#include "cli/launch/group.h"
#include "cli/launch/local_ranks.h"
#include "cli/launch/options.h"
#include "weft/status.h"

namespace weft::cli {

Result<bool> startsLocalRanks(const LaunchOptions& options);

// Runs `starMain` as this process's rank of a larger job or, if there is no such job, on local ranks over loopback.
// It succeeds only if all ranks do.
Result<void> launchStar(const LaunchOptions& options, Absentees absentees, const StarMain& starMain);

// The same, for ranks that work as a group.
using RankMain = std::function<Result<void>(Group&)>;
Result<void> launch(const LaunchOptions& options, const RankMain& rankMain);

}  // namespace weft::cli
