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
};

struct RankPlan {
  uint32_t rank = 0;  // need not be its host's number, which gives the order of the handles
  Time start{};
  size_t inFlight = 8;
  Time pace{};
  bool declines = false;
  bool registers = true;
  bool exits = false;               // its process ends right after its comm
  std::optional<size_t> abortsAt;   // once it has started this many calls
  std::optional<size_t> differsAt;  // that call is not the one that the others make
};

struct GroupPlan {
  Scenario scenario;  // its hosts are the ranks, and then the aggregators
  std::vector<RankPlan> ranks;
  std::vector<CallPlan> calls;
  uint64_t aggregatorBytes = 0;
  std::vector<std::optional<Time>> aggregatorStops;  // in good order, as on SIGTERM
  bool prefersBulk = false;
};

GroupPlan drawGroupPlan(uint64_t seed);
std::string describe(const GroupPlan& plan);

}  // namespace weft::sim
