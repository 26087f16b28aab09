// Checks at the end of a run, for plain comms and CollNet alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sim/fault_injector.h"

namespace weft::sim {

// Lets the idle hosts run for a while. They must then hold no more receives and endpoints than they need.
void checkNothingPilesUp(Cluster& cluster, Time healsAt);

struct RailWarning {
  std::string rail;  // "rail A -> B to peer HOST"
  size_t peer = 0;
};

// Empty unless the line reports the fault of one rail.
std::optional<RailWarning> parseRailWarning(std::string_view line);
// At most two a minute for each peer and rail, whatever the faults do.
void checkRailWarnings(Cluster& cluster, FaultInjector& faultInjector);

}  // namespace weft::sim
