// Self-tests: each breaks something behind the back of one of the simulator's checks, which must then fail.
#include <catch2/catch.hpp>

#include "sim/bare_pair.h"
#include "sim/end_checks.h"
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
  scenario.faults = {{Fault::Kind::LoudCut, 0, 0, 200ms, 1s}, {Fault::Kind::Kill, 1, 0, 2s, 0s}};
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));

  Simulation simulation(scenario);
  Host& host = simulation.cluster().hosts[0];
  simulation.cluster().world.runFor(1900ms);
  REQUIRE_THAT(base::join(host.warnings()), Contains("peer host1"));
  host.dropWarnings();
  CHECK_THAT(simulation.run(), Contains("without a warning of its own"));
}

TEST_CASE("damage that is still there when a receive finishes is caught") {
  Scenario scenario = longStream();
  scenario.traits.needsChecksums = false;
  scenario.faults = {{.kind = Fault::Kind::Corruption, .lasts = true, .aboveBytes = 2000}};
  CHECK_THAT(Simulation(scenario).run(), Contains("arrived with wrong bytes"));
}

TEST_CASE("a checksum that outlives its request or its registration is caught") {
  Scenario scenario;
  scenario.hosts[1].extraMemoryBytes = 200;
  BarePair pair(scenario);
  Arena& arena = pair.cluster.hosts[1].arena();
  Block& block = arena.allocate(100, 0, 100, true);
  arena.post(block);
  struct Locator final : fabric::WriteLocator {
    [[nodiscard]] std::span<const std::byte> locate(uint32_t /*immediate*/) const override { return bytes; }
    bool check(fabric::Completion& /*write*/) const override { return false; }
    std::span<const std::byte> bytes;
  } locator;
  locator.bytes = GENERATE(true, false) ? block.bytes : std::span(pair.target);
  pair.far.checkWrites(&locator);
  pair.far.complete({}, 0);
  pair.pollFor(1ms);
  REQUIRE((pair.received.all.size() == 1 && pair.world.failure().empty()));

  arena.retire(block, Block::State::Finished);
  pair.region.reset();
  pair.far.complete({}, 0);
  pair.pollFor(1ms);
  CHECK_THAT(pair.world.failure(), Catch::StartsWith("late read"));
}

TEST_CASE("a fault beside a sound rail excuses no error, however long it lasts") {
  Scenario scenario = longStream(2);
  scenario.flows[0].groups.assign(400, {MessagePlan{0, 8, 8}});
  const Protocol protocol = GENERATE(Protocol::Rdma, Protocol::SendRecv);
  for (HostPlan& host : scenario.hosts) {
    host.protocol = protocol;
    host.peerTimeout = 3s;
  }
  scenario.faults = {{.kind = GENERATE(Fault::Kind::SilentCut, Fault::Kind::Slowness), .nic = 1, .lasts = true}};
  Simulation simulation(scenario);
  simulation.cluster().world.runFor(4s);
  CHECK_THAT(runAfterUnplannedKill(simulation), Contains("with no excuse"));
}

TEST_CASE("a request that outlasts the peer timeout with no rail to deliver it is caught") {
  Scenario scenario = longStream();
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 3s;
  scenario.healsAt = 1s;
  scenario.faults = {{.kind = Fault::Kind::SmallMtu, .nic = Fault::kEveryNic, .lasts = true, .aboveBytes = 1500}};
  Simulation simulation(scenario);
  simulation.cluster().world.runFor(500ms);
  for (Host& host : simulation.cluster().hosts) host.addStops(1);
  CHECK_THAT(simulation.run(), Catch::StartsWith("no error at the peer timeout"));
  CHECK(simulation.cluster().world.now() < 11s);
}

TEST_CASE("a receive that a dead connection still holds at the end is caught") {
  BarePair pair(scenarioWith({.kind = Fault::Kind::DyingConnections, .lasts = true}));
  pair.postReceive();
  REQUIRE(pair.send(1000));
  const bool replaced = GENERATE(true, false);
  if (replaced) pair.receiver.reset();
  checkNothingPilesUp(pair.cluster, 0s);
  CHECK(pair.world.failure().empty() == replaced);
  if (!replaced) CHECK_THAT(pair.world.failure(), Contains("still holds a receive"));
}

TEST_CASE("endpoints that no peer needs are caught") {
  BarePair pair({});
  checkNothingPilesUp(pair.cluster, 0s);
  REQUIRE_THAT(pair.world.failure(), Catch::Equals(""));
  const std::unique_ptr<fabric::Endpoint> extra = pair.near.openEndpoint(0, {}).value();
  checkNothingPilesUp(pair.cluster, 0s);
  CHECK_THAT(pair.world.failure(), Contains("h0 keeps 3 endpoints"));
}

TEST_CASE("a third warning of one rail is caught, whatever faults they name") {
  BarePair pair({});
  const auto complaintAfter = [&](const char* rail, const char* fault) {
    pair.cluster.hosts[0].call([&] { base::warn("rail {} to peer host1 (10.0.0.2) {}", rail, fault); });
    checkRailWarnings(pair.cluster, pair.faultInjector);
    return pair.world.failure();
  };
  CHECK(complaintAfter("nic0 -> nic0", "is slow").empty());
  CHECK(complaintAfter("nic0 -> nic0", "flaps").empty());
  CHECK(complaintAfter("nic1 -> nic1", "flaps").empty());
  CHECK_THAT(complaintAfter("nic0 -> nic0", "corrupts packets"), Contains("warned 3 times"));
}

}  // namespace
}  // namespace weft::sim
