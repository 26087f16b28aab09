// What scripts/soak runs: three ranks and an aggregator under random faults, for $SOAK_MINUTES and from $SOAK_SEED.
#include <algorithm>
#include <cstdlib>

#include "functional/gray/growth.h"
#include "functional/gray/random_faults.h"
#include "functional/harness/options.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

constexpr Seconds kLongStall = 10;

void soak(Rank& self) {
  const char* minutes = std::getenv("SOAK_MINUTES");
  const char* seedText = std::getenv("SOAK_SEED");
  const Seconds length = 60 * (minutes == nullptr ? 1 : std::atof(minutes));
  const uint64_t seed = seedText == nullptr ? 1 : std::strtoull(seedText, nullptr, 10);

  setVariable("WEFT_WORKERS", (seed + static_cast<uint64_t>(self.index())) % 2 == 0 ? "0" : "2");
  Cluster cluster(self, 3, Pattern::MeshAndAllReduce);
  forgetClosedSocketsSoon();
  cluster.run(kEagerStep, [&](Lockstep& traffic) {
    Growth growth(cluster, traffic);
    traffic.mixSizes(seed, 0.15);
    RandomFaults faults(cluster, seed, {.betweenFaults = 1, .longestFault = 8, .soundRailMoves = 15});
    Seconds longest = 0;
    const auto checkStall = [&] {
      longest = std::max(longest, traffic.takeLongestStep());
      if (longest > kLongStall) fail(text("a step has taken ", longest, " s, though a rail is sound"));
    };
    const auto runUntil = [&](Seconds end) {
      for (; now() < end; checkStall()) faults.addOne();
    };
    const Seconds start = now();
    runUntil(start + length / 4);
    growth.remeasureMemory();
    runUntil(start + length);
    faults.healAll();
    const uint64_t steps = traffic.awaitStep().steps;
    checkStall();
    note(text("seed ", seed, ", ", static_cast<int>(length), " s: ", faults.count(), " faults, ", steps,
              " steps of at most ", longest, " s, no wrong byte, no error, ", growth.awaitNone(2 * kPatience)));
  });
}

}  // namespace

void addSoakScenarios(Scenarios& scenarios) { scenarios.push_back({"soak", 4, Rdma, soak, Load::OnRequest}); }

}  // namespace weft::functional
