// Everything about one run of CollNet that is decided before it starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/scenario.h"
#include "weft/collective.h"

namespace weft::sim {

struct CallPlan {
  Collective collective;
  bool inPlace = false;
  // For the ranks that have a GPU. With either of these, the call is not in place.
  bool inputOnGpu = false;
  bool outputOnGpu = false;
  Time notBefore{};
};

struct RankPlan {
  uint32_t rank = 0;  // need not be its host's number, which gives the order of the handles
  Time start{};
  size_t inFlight = 8;
  Time pace{};            // the longest wait between two calls
  bool declines = false;  // WEFT_COLLNET=off
  std::optional<int> gpu;
  bool registers = true;            // its host memory; GPU memory is always registered
  bool exits = false;               // its process ends right after its comm
  std::optional<size_t> abortsAt;   // once it has started this many calls
  std::optional<size_t> differsAt;  // that call is not the one that the others make
};

// The end of an aggregator's process, on a host that lives on.
struct AggregatorStop {
  Time at{};
  bool drains = true;  // as on SIGTERM
  std::optional<Time> restartsAfter{};
};

struct GroupPlan {
  Scenario scenario;  // its hosts are the ranks, and then the aggregators
  std::vector<RankPlan> ranks;
  std::vector<CallPlan> calls;
  uint64_t aggregatorBytes = 0;
  std::vector<std::optional<AggregatorStop>> aggregatorStops;
  bool prefersBulk = false;
  double socketResetChance = 0;  // as in AggregatorSockets
};

GroupPlan drawGroupPlan(uint64_t seed);
std::string describe(const GroupPlan& plan);

}  // namespace weft::sim
