// The seeded runs, and tests of the simulator itself: that it repeats, that it reaches far, and that its checks bite.
#include <catch2/catch.hpp>

#include "sim/failed_seeds.h"
#include "sim/simulation.h"

namespace weft::sim {
namespace {

uint64_t traceHashOf(uint64_t seed) {
  Simulation simulation(drawScenario(seed));
  simulation.run();
  return simulation.cluster().world.traceHash();
}

TEST_CASE("the first seeds pass, and between them reach every rare situation") {
  MarkCounts reached{};
  for (uint64_t seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    Simulation simulation(drawScenario(seed));
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    simulation.cluster().world.countMarksIn(reached);
  }
  for (size_t mark = 0; mark < reached.size(); ++mark) {
    CAPTURE(kMarkNames[mark]);
    CHECK(reached[mark] > 0);
  }
}

TEST_CASE("seeds that once failed pass") {
  for (const uint64_t seed : kFailedSeeds) {
    CAPTURE(seed);
    Scenario scenario = drawScenario(seed);
    CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
    if (std::exchange(scenario.traits.takesGpuMemory, false)) CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
  }
}

TEST_CASE("a seed gives the same trace every time, and another seed a different one") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const uint64_t hash = traceHashOf(seed);
    CHECK(traceHashOf(seed + 1) != hash);
    CHECK(traceHashOf(seed) == hash);
  }
}

TEST_CASE("with the fence taken out, late writes are caught") {
  size_t caught = 0;
  for (uint64_t seed = 0; seed < 400 && caught < 5; ++seed) {
    Scenario scenario = drawScenario(seed);
    // Without aborts, only failover is left to need the fence.
    for (FlowPlan& flow : scenario.flows) flow.sender.ending = flow.receiver.ending = CallerPlan::Ending::Finish;
    scenario.quirks.fenceLeaks = true;
    if (Simulation(scenario).run().starts_with("late write")) ++caught;
  }
  CHECK(caught == 5);
}

}  // namespace
}  // namespace weft::sim
