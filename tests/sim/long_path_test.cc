// Paths that hold more than one TCP connection's buffers.
#include <catch2/catch.hpp>

#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

size_t endpointsAfterAStream(Time delay) {
  Scenario scenario = streamOf(60, size_t{1} << 20);
  for (HostPlan& host : scenario.hosts) host.nics[0].delay = delay;
  Simulation simulation(scenario);
  size_t most = 0;
  World& world = simulation.cluster().world;
  for (Time at = 10ms; at < 3s; at += 10ms) {
    world.after(at, [&] { most = std::max(most, simulation.cluster().wire.openEndpoints(0)); });
  }
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
  return most;
}

TEST_CASE("a rail of one lane gets a second only on a long path") {
  CHECK(endpointsAfterAStream(12ms) == endpointsAfterAStream(10us) + 1);
}

}  // namespace
}  // namespace weft::sim
