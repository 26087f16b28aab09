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

TEST_CASE("stripes that pass, but keep landing on each other, do not put off the peer timeout for ever") {
  Scenario scenario = streamOf(1, size_t{2} << 20, 2);
  scenario.traits.maxBulkBytes = size_t{16} * 1024;
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 5s;
  scenario.healsAt = 100s;
  scenario.faults = {{.kind = Fault::Kind::Corruption,
                      .nic = Fault::kEveryNic,
                      .length = scenario.healsAt,
                      .aboveBytes = 10'000,
                      .chance = 0.6}};
  Simulation simulation(scenario);
  World& world = simulation.cluster().world;
  CHECK(world.runUntil([&] { return simulation.sender(0).over(); }, 60s));
  CHECK_THAT(world.failure(), Catch::Equals(""));
}

TEST_CASE("short stripes that pass a small MTU do not put off the peer timeout for a long one that cannot") {
  Scenario scenario = streamOf(1, kStriped);
  scenario.traits = traitsOf(Provider::Efa);
  scenario.quirks = {.connects = false, .givesUpAfter = 1s};
  scenario.flows.push_back(streamOf(200, 2000).flows[0]);
  scenario.flows[1].sender.pace = 200ms;
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 5s;
  scenario.healsAt = 100s;
  scenario.faults = {
      {.kind = Fault::Kind::SmallMtu, .nic = Fault::kEveryNic, .length = scenario.healsAt, .aboveBytes = 4000}};
  Simulation simulation(scenario);
  World& world = simulation.cluster().world;
  CHECK(world.runUntil([&] { return simulation.sender(0).over(); }, 12s));
  CHECK_THAT(world.failure(), Catch::Equals(""));
}

TEST_CASE("an early grant does not overtake one that waits for a worker to open its region") {
  Scenario scenario = streamOf(60, kStriped);
  scenario.hosts[1].workers = 1;
  scenario.quirks.workersLagBy = 5ms;
  scenario.flows[0].sender.window = 1;
  scenario.flows[0].sender.pace = 20ms;
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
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

void checkEveryFlowFinishes(const Scenario& scenario) {
  CAPTURE(describe(scenario));
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  for (size_t flow = 0; flow < scenario.flows.size(); ++flow)
    CHECK(simulation.flow(flow).groupsReceived == simulation.flow(flow).groups());
}

void setPeerTimeout(Scenario& scenario, Time timeout) {
  for (HostPlan& host : scenario.hosts) host.peerTimeout = timeout;
}

Fault lasting(Fault::Kind kind, size_t host, size_t nic, Time start, size_t aboveBytes = 0) {
  return {.kind = kind, .host = host, .nic = nic, .start = start, .lasts = true, .aboveBytes = aboveBytes};
}

TEST_CASE("rails, peers and kinds of packets take turns in a short send queue that they share") {
  Scenario scenario = streamOf(20, kStriped, 8);
  scenario.layout = Layout::NoIp;
  scenario.traits = traitsOf(Provider::Efa);
  scenario.quirks = {
      .connects = GENERATE(true, false), .sendsFinishEarly = false, .copiedAtOnceBytes = 0, .queueDepth = 2};
  for (NicPlan& nic : scenario.hosts[1].nics) nic.delay = 1ms;
  scenario.hosts.resize(4, scenario.hosts[1]);
  scenario.hosts[0].nics.resize(1);
  scenario.flows.resize(3, scenario.flows[0]);
  for (size_t flow = 0; flow < 3; ++flow) scenario.flows[flow].receiver.host = flow + 1;
  setPeerTimeout(scenario, 3s);
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("rails that were left dormant are tried when those in use answer but do not deliver") {
  Scenario scenario = streamOf(4, kStriped, 3);
  scenario.traits = traitsOf(Provider::Cxi);
  scenario.traits.maxSendBytes = GENERATE(1400U, 9000U);  // with the first, every probe passes
  scenario.quirks = {.connects = GENERATE(true, false), .givesUpAfter = GENERATE(0ms, 250ms), .endpointsToSpare = 0};
  setPeerTimeout(scenario, 3s);
  for (size_t nic = 0; nic < 2; ++nic) scenario.faults.push_back(lasting(Fault::Kind::SmallMtu, 1, nic, 0s, 1500));
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("without endpoints to spare, each rail gets a new connection within a short timeout") {
  Scenario scenario = streamOf(20, kStriped, 4);
  scenario.quirks.staysStuckFor = 100s;
  scenario.quirks.endpointsToSpare = scenario.quirks.endpointsAtMost = 0;
  scenario.flows[0].sender.pace = 100ms;
  scenario.seed = GENERATE(range(0U, 8U));
  scenario.healsAt = 1s;
  scenario.faults = {{Fault::Kind::Outage, 1, 0, 200ms, 50ms}};
  for (size_t nic = 1; nic < 4; ++nic) scenario.faults.push_back(lasting(Fault::Kind::SilentCut, 1, nic, 200ms));
  setPeerTimeout(scenario, 3s);
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("peers that all fall silent take few endpoints from a supply that is low") {
  constexpr size_t kPeers = 3;
  Scenario scenario = streamOf(40, kStriped, 4);
  scenario.quirks.endpointsToSpare = 0;
  scenario.hosts.resize(1 + kPeers, scenario.hosts[1]);
  scenario.flows[0].sender.pace = 100ms;
  scenario.flows.resize(kPeers, scenario.flows[0]);
  scenario.healsAt = 4s;
  for (size_t peer = 1; peer <= kPeers; ++peer) {
    scenario.flows[peer - 1].receiver.host = peer;
    scenario.faults.push_back({Fault::Kind::Stop, peer, 0, 300ms, 3700ms});
  }
  Simulation simulation(scenario);
  Cluster& cluster = simulation.cluster();
  const auto takesMany = [&] {
    return cluster.wire.openEndpoints(0) > 4 + 2 * kPeers || cluster.hosts[0].bootstrap().openSockets() > 4 * kPeers;
  };
  CHECK_FALSE(cluster.world.runUntil(takesMany, 4s));
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

TEST_CASE("a lane that cannot be opened for some seconds fails no request") {
  Scenario scenario = streamOf(4, kStriped);
  scenario.hazards.refusedEndpoint = 1;
  scenario.healsAt = 5s;
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("a host connects from its only sound NIC within a short timeout") {
  Scenario scenario = streamOf(4, kStriped, 4);
  scenario.layout = Layout::OneSubnet;
  scenario.hosts[1].nics.resize(1);
  const size_t sound = GENERATE(range(1U, 4U));
  for (size_t nic = 0; nic < 4; ++nic) {
    if (nic != sound) scenario.faults.push_back(lasting(Fault::Kind::SilentCut, 0, nic, 0s));
  }
  setPeerTimeout(scenario, 3s);
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("the peer timeout does not start again when rails that have delivered nothing fall silent one by one") {
  Scenario scenario = streamOf(1, 5000, 4);
  scenario.traits = traitsOf(Provider::Verbs);
  for (HostPlan& host : scenario.hosts) host.eagerBytes = 8192;
  scenario.flows[0].receiver.host = 0;
  scenario.faults = {lasting(Fault::Kind::SmallMtu, 0, Fault::kEveryNic, 0s, 1280)};
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
}

TEST_CASE("a connection that dies in mid-packet is cleared up, though its rail never works again") {
  Scenario scenario = streamOf(1, 1000, 2);
  scenario.seed = GENERATE(range(0U, 4U));
  scenario.healsAt = 1s;
  scenario.endsIdle = true;
  // With every NIC cut, the peer is cut off. That puts off new endpoints only while a comm uses it.
  const size_t nic = GENERATE(size_t{0}, Fault::kEveryNic);
  Fault cut = lasting(Fault::Kind::InboundCut, 1, nic, GENERATE(10ms, 200ms));
  scenario.faults = {{.kind = Fault::Kind::DyingConnections, .nic = 0, .length = 1s, .aboveBytes = 576}, cut};
  if (nic == Fault::kEveryNic) scenario.faults[1].start = 200ms;
  CAPTURE(describe(scenario));
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
}

TEST_CASE("a dead connection is cleared up, though its peer falls idle before the rail is tried again") {
  Scenario scenario = streamOf(8, 8, 2);
  scenario.seed = GENERATE(range(0U, 4U));
  scenario.healsAt = 1s;
  scenario.endsIdle = true;
  scenario.faults = {lasting(Fault::Kind::DyingConnections, 0, 1, 0s, 16)};
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
}

TEST_CASE("a long transfer does not hide that the connection of the control packets is stuck") {
  Scenario scenario = streamOf(1, size_t{6} << 20);
  scenario.seed = GENERATE(range(0U, 12U));
  for (HostPlan& host : scenario.hosts) host.nics = {{0, 10, 10, 10us}};
  scenario.traits.needsChecksums = false;
  scenario.quirks.staysStuckFor = 100s;
  scenario.quirks.queueDepth = 2;
  FlowPlan& back = scenario.flows.emplace_back(streamOf(400, 8).flows[0]);
  std::swap(back.sender.host, back.receiver.host);
  back.sender.pace = 2ms;
  scenario.faults = {{Fault::Kind::SilentCut, 1, 0, 200ms, 30ms}};
  scenario.healsAt = 1s;
  setPeerTimeout(scenario, 3s);
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("a lost stripe is not tried on each rail of a faulty NIC in turn") {
  Scenario scenario = streamOf(64, 4000, 8);
  scenario.layout = Layout::NoIp;
  scenario.hosts[0].nics.resize(2);
  scenario.traits.retransmitsAfter = 300ms;
  scenario.traits.maxSendBytes = 1152;
  scenario.flows[0].sender.window = 1;
  scenario.faults = {lasting(Fault::Kind::DyingConnections, 0, GENERATE(0U, 1U), 0s, 1500)};
  setPeerTimeout(scenario, 3s);
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("a peer whose packets arrive but never complete leaves a shared endpoint to others within a short timeout") {
  Scenario scenario = streamOf(8, kStriped, 2);
  scenario.layout = Layout::OneSubnet;
  scenario.traits = traitsOf(Provider::Cxi);
  scenario.quirks = {.connects = false, .sendsFinishEarly = false, .copiedAtOnceBytes = 0, .queueDepth = 2};
  scenario.hosts.resize(3, scenario.hosts[1]);
  scenario.hosts[0].nics.resize(1);
  scenario.flows.resize(2, scenario.flows[0]);
  scenario.flows[1].receiver.host = 2;
  scenario.flows[1].sender.start = scenario.flows[1].receiver.start = 200ms;
  scenario.faults = {{Fault::Kind::OutboundCut, 1, GENERATE(0U, 1U), 2ms, 4s}};
  scenario.healsAt = 5s;
  setPeerTimeout(scenario, 3s);
  checkEveryFlowFinishes(scenario);
}

TEST_CASE("a peer with much to receive leaves other peers a place in a shared send queue") {
  Scenario scenario = streamOf(40, size_t{1} << 20);
  scenario.traits = traitsOf(Provider::Efa);
  scenario.quirks = {.connects = false, .sendsFinishEarly = false, .copiedAtOnceBytes = 64, .queueDepth = 2};
  scenario.hosts.resize(3, scenario.hosts[1]);
  scenario.flows.resize(2, scenario.flows[0]);
  scenario.flows[1].groups.resize(2);
  scenario.flows[1].receiver.host = 2;
  scenario.flows[1].sender.start = scenario.flows[1].receiver.start = 50ms;
  Simulation simulation(scenario);
  CHECK(simulation.cluster().world.runUntil([&] { return simulation.flow(1).groupsReceived == 2; }, 20s));
  CHECK(simulation.flow(0).groupsReceived < simulation.flow(0).groups() / 2);
}

TEST_CASE("stripes that all arrive damaged are not resent at full speed") {
  Scenario scenario = streamOf(4, kStriped);
  scenario.faults = {lasting(Fault::Kind::Corruption, 0, Fault::kEveryNic, 0s, 1500)};
  setPeerTimeout(scenario, 3s);
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  constexpr size_t kBytesAtFullSpeed = 3 * size_t{125'000'000};
  CHECK(simulation.cluster().network.fabricLinks(1)[0]->bulkBytesLanded < kBytesAtFullSpeed / 5);
}

TEST_CASE("pieces that keep arriving damaged do not put off the peer timeout") {
  Scenario scenario = streamOf(8, 4000, 1, Protocol::SendRecv);
  scenario.seed = GENERATE(range(0U, 8U));
  scenario.quirks.copiedAtOnceBytes = 64;
  scenario.faults = {lasting(Fault::Kind::Corruption, 0, Fault::kEveryNic, 0s, 1500)};
  setPeerTimeout(scenario, 3s);
  Simulation simulation(scenario);
  CHECK(simulation.cluster().world.runUntil([&] { return simulation.sender(0).error() != Status::Ok; }, 3200ms));
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

}  // namespace
}  // namespace weft::sim
