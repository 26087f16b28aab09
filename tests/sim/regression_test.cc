// Faults that seeds have found, each set up directly: any change of timing turns a seed into another run.
#include <catch2/catch.hpp>

#include "sim/connection.h"
#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

constexpr size_t kStriped = size_t{96} * 1024;

TEST_CASE("a device with several NICs in one subnet connects to itself, though its first answer is slow") {
  Scenario scenario = streamOf(4, kStriped, GENERATE(2U, 3U, 4U));
  scenario.layout = Layout::OneSubnet;
  scenario.flows[0].receiver.host = 0;
  scenario.traits.cheapEndpoints = GENERATE(true, false);
  const Time delay = GENERATE(Time(30ms), Time(60ms), Time(100ms));
  for (NicPlan& nic : scenario.hosts[0].nics) nic.delay = delay;
  CAPTURE(scenario.hosts[0].nics.size(), scenario.traits.cheapEndpoints, delay / 1ms);
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.receiver(0).lastProgress() < 10s);
}

TEST_CASE("packets for a peer that is cut off do not keep a shared endpoint from reaching a new peer") {
  Scenario scenario;
  scenario.hosts.resize(3);
  scenario.traits = traitsOf(Provider::Efa);
  scenario.quirks = {.connects = false, .sendsFinishEarly = false, .copiedAtOnceBytes = 0, .queueDepth = 2};
  Cluster cluster(scenario);
  Connection cutOff(cluster, 0, 1);
  REQUIRE(cutOff.establish());
  ++cluster.network.fabricLinks(1)[0]->inboundCuts;
  const std::byte byte{};
  for (int i = 0; i < 8; ++i) {
    Request* request = nullptr;
    REQUIRE(cutOff.sendingHost.call([&] { return cutOff.sender->send({&byte, 1}, request); }) == Status::Ok);
  }
  cluster.world.runFor(GENERATE(Time(10ms), Time(3s)));
  CHECK(Connection(cluster, 0, 2).establish(5s));
}

TEST_CASE("heartbeats for a dead peer that keep timing out do not keep a shared endpoint from reaching a new peer") {
  Scenario scenario;
  scenario.hosts.resize(3);
  scenario.hosts[1].nics.assign(2, scenario.hosts[1].nics[0]);
  scenario.hosts[1].nics[1].plane = 1;
  scenario.layout = Layout::OneSubnet;
  scenario.traits = traitsOf(Provider::Efa);
  scenario.quirks = {.sendsFinishEarly = false, .copiedAtOnceBytes = 0, .queueDepth = 2, .givesUpAfter = 350ms};
  Cluster cluster(scenario);
  Connection cutOff(cluster, 0, 1);
  REQUIRE(cutOff.establish());
  for (Link* link : cluster.network.fabricLinks(1)) ++link->inboundCuts;
  cluster.world.runFor(3s);
  CHECK(Connection(cluster, 0, 2).establish(3s));
}

TEST_CASE("an abort that closes a lane does not fail another comm's transfer on it") {
  const Protocol protocol = GENERATE(Protocol::Rdma, Protocol::SendRecv);
  Scenario scenario = streamOf(40, kStriped, 1, protocol);
  scenario.traits = traitsOf(GENERATE(Provider::Tcp, Provider::Cxi), protocol);
  scenario.traits.maxBulkBytes = kStriped / 4;
  scenario.flows.push_back(scenario.flows[0]);
  CallerPlan& aborter = GENERATE(true, false) ? scenario.flows[1].sender : scenario.flows[1].receiver;
  aborter.ending = CallerPlan::Ending::Abort;
  aborter.waitsForLanding = true;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
  CHECK(simulation.flow(1).groupsReceived < simulation.flow(1).groups());
}

// No deregistration follows that could cancel the write, and the caller frees the source as soon as the send is done.
TEST_CASE("a send from unregistered memory is not done while a write on a lost rail can still read it") {
  Scenario scenario = streamOf(40, kStriped, 2);
  scenario.traits = traitsOf(Provider::Cxi);
  scenario.flows[0].sender.registers = CallerPlan::Registers::Nothing;
  scenario.faults = {{Fault::Kind::SilentCut, 0, GENERATE(0U, 1U), 0s, 3s, true}};
  scenario.healsAt = 3s;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
}

TEST_CASE("two owners that connect with one stale handle each get the error, and leave nothing behind") {
  Cluster cluster({});
  Connection first(cluster, 0, 1);
  Connection second(cluster, 0, 1);
  second.handle = first.handle;
  cluster.hosts[1].kill();
  Host& host = cluster.hosts[0];
  for (Connection* owner : {&first, &second}) CHECK_FALSE(owner->establish(1us));
  cluster.world.runFor(100ms);
  for (Connection* owner : {&first, &second}) {
    CHECK_FALSE(owner->establish(1us));
    CHECK(owner->connectStatus == Status::RemoteError);
  }
  CHECK_FALSE(host.call([&] { return host.transport().inUse(); }));
}

}  // namespace
}  // namespace weft::sim
