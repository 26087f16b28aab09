// Where all peers share an endpoint, a fence costs them all. So few things may start one, and it must not spread.
#include <algorithm>
#include <catch2/catch.hpp>

#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

constexpr size_t kBulk = size_t{256} * 1024;

Scenario streamOn(Provider provider, size_t rails, Protocol protocol) {
  Scenario scenario = streamOf(200, kBulk, rails, protocol);
  scenario.traits = traitsOf(provider, protocol);
  scenario.quirks.connects = provider == Provider::Verbs;
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 120s;
  return scenario;
}

size_t fencesAt(const Cluster& cluster, size_t host) {
  return static_cast<size_t>(std::ranges::count_if(cluster.wire.endpoints(), [&](const EndpointState& endpoint) {
    return endpoint.link->host == host && endpoint.takesWrites && !endpoint.open;
  }));
}

TEST_CASE("one retransmission starts no fence") {
  const Provider provider = GENERATE(Provider::Verbs, Provider::Cxi, Provider::Efa);
  Scenario scenario = streamOn(provider, GENERATE(1U, 2U), Protocol::Rdma);
  // It strikes whatever is under way for a moment: only stripes, or heartbeats too.
  scenario.faults = {{.kind = Fault::Kind::Loss,
                      .start = GENERATE(Time(50ms), Time(120ms)),
                      .length = 25ms,
                      .aboveBytes = GENERATE(size_t{0}, size_t{4096})}};
  scenario.healsAt = 200ms;
  CAPTURE(describe(scenario));
  Simulation simulation(scenario);
  const Flow& flow = simulation.flow(0);
  REQUIRE(simulation.cluster().world.runUntil([&] { return flow.groupsReceived + 1 >= flow.groups(); }, 20s));
  CHECK(simulation.cluster().world.reached(Mark::PacketRetransmitted));
  CHECK(fencesAt(simulation.cluster(), 1) == 0);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

// Each host of a ring streams to the next two, and deregisters every buffer as soon as it has been sent.
Scenario ringThatDeregisters(Provider provider, size_t hosts) {
  Scenario scenario = streamOn(provider, 2, Protocol::Rdma);
  scenario.hosts.resize(hosts, scenario.hosts[0]);
  FlowPlan flow = scenario.flows[0];
  flow.sender.registers = CallerPlan::Registers::EachBuffer;
  scenario.flows.clear();
  for (size_t from = 0; from < hosts; ++from) {
    for (const size_t step : {1U, 2U}) {
      flow.sender.host = from;
      flow.receiver.host = (from + step) % hosts;
      scenario.flows.push_back(flow);
    }
  }
  return scenario;
}

TEST_CASE("the fence of an abort does not spread to other hosts") {
  Scenario scenario = ringThatDeregisters(GENERATE(Provider::Verbs, Provider::Cxi, Provider::Efa), 5);
  CallerPlan& aborter = scenario.flows[1].receiver;  // on host 2, to which host 1 sends as well
  aborter.ending = CallerPlan::Ending::Abort;
  aborter.quitsAfter = 20;
  aborter.quitsAt = 10s;
  CAPTURE(describe(scenario));
  Simulation simulation(scenario);
  const Flow& last = simulation.flow(scenario.flows.size() - 1);
  REQUIRE(simulation.cluster().world.runUntil([&] { return last.groupsReceived > last.groups() / 2; }, 20s));
  CHECK(fencesAt(simulation.cluster(), 2) > 0);
  // Host 0 may have to cancel its posts for the aborted comm, which touches host 1.
  for (const size_t host : {0U, 3U, 4U}) CHECK(fencesAt(simulation.cluster(), host) == 0);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

}  // namespace
}  // namespace weft::sim
