#include "p2p/last_counters.h"

#include <new>
#include <utility>

#include "p2p/device_comms.h"
#include "stats/summary.h"

namespace weft::p2p {
namespace {

// Returns the totals.
std::string logPeers(const DeviceComms& device) {
  stats::DeviceSnapshot snapshot;
  device.measure(snapshot);
  for (const std::string& line : stats::summarizePeers(snapshot)) base::info("last counters of {}", line);
  return stats::summarize(snapshot);
}

}  // namespace

Status LastCounters::report(base::Fault& fault) {
  if (!fault.markLogged()) return fault.error().status;
  const auto& [status, message] = fault.error();
  try {
    if (!std::exchange(loggedOnError_, true))
      return base::report(status, "{}. Last counters: {}", message, logPeers(device_));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error alone needs less memory
  }
  return base::report(fault.error());
}

void LastCounters::logOnAbort() try {
  if (loggedOnError_ || std::exchange(loggedOnAbort_, true)) return;
  base::info("unfinished requests are being cancelled. Last counters: {}", logPeers(device_));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the abort must go on
}

}  // namespace weft::p2p
