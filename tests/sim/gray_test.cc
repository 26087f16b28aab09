// One gray fault at a time, which never ends.
#include <catch2/catch.hpp>

#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

// About six seconds of eager or of bulk messages, under either protocol, with a fault of the sender's from 300 ms on.
Scenario streamUnder(Fault fault, size_t rails, size_t nic) {
  const size_t bytes = GENERATE(size_t{4000}, size_t{96} * 1024);
  Scenario scenario = streamOf(120, bytes, rails, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  for (HostPlan& host : scenario.hosts) {
    host.eagerBytes = 8192;
    host.peerTimeout = 3s;
  }
  scenario.flows[0].sender.pace = 200ms;
  scenario.healsAt = 12s;
  fault.nic = nic;
  fault.start = 300ms;
  fault.lasts = true;
  scenario.faults = {fault};
  return scenario;
}

constexpr Fault kSmallMtu{.kind = Fault::Kind::SmallMtu, .aboveBytes = 1500};
constexpr Fault kLargeOnesDamaged{.kind = Fault::Kind::Corruption, .aboveBytes = 1500};
constexpr Fault kSomeDamaged{.kind = Fault::Kind::Corruption, .chance = 0.05};
constexpr Fault kSomeLost{.kind = Fault::Kind::Loss, .chance = 0.05};
constexpr Fault kSlow{.kind = Fault::Kind::Slowness, .slowdown = 100};
constexpr Fault kFlapping{.kind = Fault::Kind::Flapping, .period = 600ms};
constexpr Fault kDying{.kind = Fault::Kind::DyingConnections, .aboveBytes = 1500};

TEST_CASE("beside a sound rail, a gray fault fails no request, stalls none for long and leaves nothing behind") {
  const Fault fault = GENERATE(kSmallMtu, kLargeOnesDamaged, kSomeDamaged, kSomeLost, kSlow, kFlapping, kDying);
  Scenario scenario = streamUnder(fault, 2, GENERATE(0U, 1U));
  scenario.endsIdle = true;
  CAPTURE(describe(scenario), scenario.flows[0].groups[0][0].bytes);
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
  CHECK(simulation.receiver(0).longestStall() < 2s);
}

TEST_CASE("the only rail is used for as long as it delivers") {
  const Scenario scenario = streamUnder(GENERATE(kSomeDamaged, kSomeLost, kSlow), 1, 0);
  CAPTURE(describe(scenario), scenario.flows[0].groups[0][0].bytes);
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
}

TEST_CASE("a write whose address or length is damaged leaves no wrong byte, whatever its own place held") {
  Scenario scenario = streamOf(500, size_t{64} * 1024, 2);
  scenario.traits.maxBulkBytes = size_t{16} * 1024;
  scenario.traits.hasImmediateData = GENERATE(true, false);
  scenario.hosts[1].workers = GENERATE(0U, 2U);
  scenario.flows[0].content = Content::PartlyBlank;
  scenario.faults = {
      {.kind = Fault::Kind::Corruption, .nic = Fault::kEveryNic, .length = 20s, .aboveBytes = 10'000, .chance = 0.1}};
  scenario.healsAt = 20s;
  CAPTURE(describe(scenario));
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
  for (const Mark mark : {Mark::WriteOutOfRange, Mark::MisplacedOverSameBytes, Mark::WriteRanOver})
    CHECK(simulation.cluster().world.reached(mark));
}

TEST_CASE("if no rail delivers, requests fail at the peer timeout, though heartbeats pass") {
  const Scenario scenario = streamUnder(GENERATE(kSmallMtu, kLargeOnesDamaged, kDying), 2, Fault::kEveryNic);
  CAPTURE(describe(scenario), scenario.flows[0].groups[0][0].bytes);
  Simulation simulation(scenario);
  World& world = simulation.cluster().world;
  const auto failed = [&] {
    return simulation.sender(0).error() != Status::Ok || simulation.receiver(0).error() != Status::Ok;
  };
  CHECK(world.runUntil(failed, 5s));
  CHECK(world.now() > 3s);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

}  // namespace
}  // namespace weft::sim
