#include "cli/launch/launch.h"

#include "base/try.h"
#include "cli/environment.h"
#include "cli/launch/placement.h"
#include "cli/launch/rendezvous.h"
#include "cli/launch/watchdog.h"

namespace weft::cli {
namespace {

// Lets the deadlines that can name a cause expire first.
constexpr Seconds kWatchdogMargin{5};

Result<void> takePart(Group group, const RankMain& rankMain) {
  startWatchdog(group.timeout() + kWatchdogMargin);
  Result<void> result = rankMain(group);
  if (result) result = group.barrier();
  if (!result) result = failure(group.abort(result.error()));
  group.leave();
  return result;
}

}  // namespace

Result<bool> startsLocalRanks(const LaunchOptions& options) {
  const Placement placement = WEFT_TRY(findPlacement(options, variable));
  return std::holds_alternative<LocalJob>(placement);
}

Result<void> launchStar(const LaunchOptions& options, Absentees absentees, const StarMain& starMain) {
  const Placement placement = WEFT_TRY(findPlacement(options, variable));
  if (const auto* local = std::get_if<LocalJob>(&placement)) {
    preferLoopback();
    return runLocalRanks(local->ranks, options.timeout, starMain);
  }
  Star star = WEFT_TRY(meet(std::get<Membership>(placement), options.timeout, absentees));
  return starMain(std::move(star));
}

Result<void> launch(const LaunchOptions& options, const RankMain& rankMain) {
  return launchStar(options, Absentees::EndTheRun,
                    [&](Star star) { return takePart(Group(std::move(star), options.timeout), rankMain); });
}

}  // namespace weft::cli
