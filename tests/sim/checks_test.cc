// Self-tests: each breaks something behind the back of one of the simulator's checks, which must then fail.
#include <catch2/catch.hpp>

#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

using Catch::Contains;

// Lasts for several seconds. The sender's host is h0, and the receiver's h1.
Scenario longStream(size_t rails = 1) {
  Scenario scenario = streamOf(120, size_t{96} * 1024, rails);
  scenario.flows[0].sender.pace = 200ms;
  scenario.healsAt = 60s;
  return scenario;
}

// The fault injector does not know of this death, so nothing excuses the errors that follow from it.
const std::string& runAfterUnplannedKill(Simulation& simulation) {
  REQUIRE_THAT(simulation.cluster().world.failure(), Catch::Equals(""));
  REQUIRE_FALSE(simulation.sender(0).over());
  simulation.cluster().hosts[1].kill();
  return simulation.run();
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

TEST_CASE("a write to a buffer of LL is caught unless the NIC keeps its order") {
  Scenario scenario = streamOf(4, size_t{96} * 1024, 2);
  scenario.traits = traitsOf(Provider::OrderedEfa);
  scenario.flows[0].receiver.pollsHostBuffers = true;
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
  scenario.quirks.breaksOrder = true;
  CHECK_THAT(Simulation(scenario).run(), Catch::StartsWith("torn words"));
}

TEST_CASE("a refusal does not excuse an error that has another cause") {
  const bool endpoints = GENERATE(true, false);
  Scenario scenario = longStream(2);
  scenario.flows[0].sender.registers = CallerPlan::Registers::EachBuffer;
  Simulation simulation(scenario);
  Cluster& cluster = simulation.cluster();
  REQUIRE(cluster.world.runUntil([&] { return simulation.flow(0).connected; }, 1s));
  (endpoints ? cluster.wire.hazards().refusedEndpoint : cluster.wire.hazards().refusedRegistration) = 1;
  REQUIRE(cluster.world.runUntil([&] { return cluster.hosts[0].refusals() > 0; }, 1s));
  cluster.wire.hazards() = {};
  cluster.world.runFor(1s);
  CHECK_THAT(runAfterUnplannedKill(simulation), Contains("with no excuse") && Contains("is gone"));
}

TEST_CASE("an oversize message does not excuse the error of another message") {
  Scenario scenario = longStream();
  scenario.flows[0].groups.back()[0].room = 1;
  Simulation simulation(scenario);
  simulation.cluster().world.runFor(1s);
  CHECK_THAT(runAfterUnplannedKill(simulation), Contains("with no excuse") && Contains("is gone"));
}

TEST_CASE("an earlier warning about the same peer does not count as an error's warning") {
  Scenario scenario = longStream(2);
  scenario.faults = {{Fault::Kind::SilentCut, 0, 0, 200ms, 1s}, {Fault::Kind::Kill, 1, 0, 2s, 0s}};
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));

  Simulation simulation(scenario);
  Host& host = simulation.cluster().hosts[0];
  simulation.cluster().world.runFor(1900ms);
  REQUIRE_THAT(base::join(host.warnings()), Contains("peer host1"));
  host.dropWarnings();
  CHECK_THAT(simulation.run(), Contains("without a warning of its own"));
}

}  // namespace
}  // namespace weft::sim
