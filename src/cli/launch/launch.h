// The entry point of every command that runs on several ranks. Call it before any thread is started, since it may fork.
#pragma once

#include <functional>

#include "cli/launch/rank_group.h"
#include "cli/launch/rendezvous.h"
#include "cli/outcome.h"

namespace weft::cli {

// Runs `rankMain` as this process's rank of a larger job or, if there is no such job, in child processes whose
// sockets use loopback. It succeeds only if all ranks do.
using SocketsMain = std::function<Result<Outcome>(JobSockets)>;
Result<Outcome> launchWithSockets(const LaunchOptions& options, MissingRanks ifMissing, const SocketsMain& rankMain);

// The same, for ranks that all take the same steps.
Result<void> launch(const LaunchOptions& options, const std::function<Result<void>(RankGroup&)>& rankMain);

}  // namespace weft::cli
