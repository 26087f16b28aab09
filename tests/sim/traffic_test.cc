// One fault at a time under a steady stream, held to its deadline in virtual time.
#include <algorithm>
#include <catch2/catch.hpp>
#include <deque>

#include "sim/connection.h"
#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

using Catch::Contains;
using Kind = Fault::Kind;

constexpr size_t kLarge = size_t{96} * 1024;

// A stream that lasts for about `span`.
Scenario pacedStream(Time span, size_t bytes, size_t rails, Protocol protocol = Protocol::Rdma, int messages = 120) {
  Scenario scenario = streamOf(static_cast<size_t>(messages), bytes, rails, protocol);
  scenario.flows[0].sender.pace = 4 * span / messages;
  scenario.healsAt = 2 * span;
  return scenario;
}

TEST_CASE("a network without faults gives no warning") {
  Simulation simulation(pacedStream(2s, kLarge, 3, GENERATE(Protocol::Rdma, Protocol::SendRecv)));
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  for (const Host& host : simulation.cluster().hosts) CHECK(host.warnings().empty());
}

TEST_CASE("a lost rail stalls traffic only briefly, with one warning that names it") {
  const Kind kind = GENERATE(Kind::LoudCut, Kind::SilentCut, Kind::OutboundCut, Kind::InboundCut);
  const size_t rail = GENERATE(0U, 1U);
  const size_t bytes = GENERATE(size_t{8}, kLarge);
  // Many messages, since the sender's own pauses count as stalls too.
  Scenario scenario = pacedStream(5s, bytes, 2, Protocol::Rdma, 400);
  scenario.traits.cheapEndpoints = GENERATE(true, false);
  scenario.faults = {{kind, 0, rail, 500ms, 6s}};
  CAPTURE(kind, rail, bytes, scenario.traits.cheapEndpoints);

  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.receiver(0).longestStall() < 300ms);
  const std::vector<std::string>& warnings = simulation.cluster().hosts[kind == Kind::InboundCut ? 1 : 0].warnings();
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], Contains(base::format("rail nic{}", rail)) && Contains("peer host"));
}

TEST_CASE("a rail carries traffic within five seconds of healing, though its old connections stay stuck") {
  Scenario scenario = pacedStream(12s, kLarge, 2);
  scenario.quirks.staysStuckFor = 1000s;
  scenario.faults = {{Kind::SilentCut, 1, GENERATE(0U, 1U), GENERATE(Time(0s), Time(500ms)), 3s}};
  Simulation simulation(scenario);
  World& world = simulation.cluster().world;
  const Link& healed = *simulation.cluster().network.fabricLinks(1)[scenario.faults[0].nic];

  world.runFor(scenario.faults[0].start + scenario.faults[0].length);
  const size_t before = healed.bulkBytesLanded;
  CHECK(world.runUntil([&] { return healed.bulkBytesLanded > before + kLarge; }, 5s));
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

TEST_CASE("an outage of all rails that is shorter than the peer timeout fails no request") {
  Scenario scenario = pacedStream(1s, kLarge, 2);
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 10s;
  scenario.quirks.staysStuckFor = 1000s;
  scenario.faults = {{Kind::Outage, 1, 0, 300ms, 8s}};
  scenario.healsAt = 9s;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
}

TEST_CASE("a silent peer fails every request at the peer timeout, with one warning that says where to look") {
  Scenario scenario = pacedStream(2s, kLarge, 2, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 4s;
  const size_t survivor = GENERATE(0U, 1U);
  scenario.faults = {{Kind::PowerOff, 1 - survivor, 0, 500ms, 0s}};
  Simulation simulation(scenario);
  const Caller& caller = survivor == 0 ? simulation.sender(0) : simulation.receiver(0);
  World& world = simulation.cluster().world;

  CHECK(world.runUntil([&] { return caller.error() == Status::RemoteError; }, 5500ms));
  CHECK(world.now() > 4400ms);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  const std::vector<std::string>& warnings = simulation.cluster().hosts[survivor].warnings();
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], Contains(base::format("host{} (10.0.0.{})", 1 - survivor, 2 - survivor)) &&
                              Contains("nic0") && Contains("nic1") && Contains("WEFT_PEER_TIMEOUT (4 s)") &&
                              Contains("Likely cause"));
}

TEST_CASE("a killed peer is reported within five seconds even with no timeout") {
  Scenario scenario = pacedStream(2s, kLarge, 2, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 0s;
  const size_t survivor = GENERATE(0U, 1U);
  scenario.faults = {{Kind::Kill, 1 - survivor, 0, 500ms, 0s}};
  Simulation simulation(scenario);
  const Caller& caller = survivor == 0 ? simulation.sender(0) : simulation.receiver(0);
  CHECK(simulation.cluster().world.runUntil([&] { return caller.error() == Status::RemoteError; }, 5500ms));
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

TEST_CASE("on shared endpoints, a peer that is lost in mid-transfer neither fails nor holds up another") {
  Scenario scenario = pacedStream(6s, kLarge, 1, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  scenario.traits.cheapEndpoints = false;
  scenario.traits.maxBulkBytes = kLarge / 4;
  scenario.quirks.queueDepth = GENERATE(2U, 256U);
  const Time timeout = GENERATE(Time(3s), Time(30s));
  for (HostPlan& host : scenario.hosts) host.peerTimeout = timeout;
  scenario.healsAt += timeout;
  scenario.hosts.push_back(scenario.hosts[0]);
  FlowPlan lostFlow = streamOf(400, kLarge).flows[0];
  const bool lostPeerSends = GENERATE(true, false);
  (lostPeerSends ? lostFlow.sender : lostFlow.receiver).host = 2;
  scenario.flows.push_back(lostFlow);
  scenario.faults = {{GENERATE(Kind::Kill, Kind::PowerOff), 2, 0, 100ms, 0s}};
  CAPTURE(scenario.hosts[0].protocol, scenario.quirks.queueDepth, timeout / 1s, lostPeerSends, scenario.faults[0].kind);

  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
  CHECK(simulation.flow(1).groupsReceived < simulation.flow(1).groups());
  CHECK(simulation.receiver(0).longestStall() < 2500ms);
}

TEST_CASE("tagged receives that fail every time end in an error, though their sends succeed") {
  Scenario scenario = streamOf(1, kLarge, 1, Protocol::SendRecv);
  scenario.quirks.taggedReceivesFail = true;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.receiver(0).error() == Status::SystemError);
  CHECK(simulation.sender(0).error() == Status::RemoteError);
  CHECK_THAT(simulation.cluster().hosts[1].warnings().at(0), Contains("times in a row") && Contains("Bad address"));
}

TEST_CASE("the peers of a host that has many ask it for few heartbeats") {
  constexpr size_t kPeers = 100;
  Scenario scenario;
  scenario.hosts.resize(1 + kPeers);
  Cluster cluster(scenario);
  std::deque<Connection> connections;
  for (size_t peer = 1; peer <= kPeers; ++peer) REQUIRE(connections.emplace_back(cluster, peer, 0).establish());
  cluster.world.runFor(3s);
  const size_t before = cluster.wire.launched();
  cluster.world.runFor(10s);
  const size_t perSecond = (cluster.wire.launched() - before) / 10;
  CHECK(perSecond > 50);
  CHECK(perSecond < 250);
}

TEST_CASE("what a process reported as sent can be received long after it has exited") {
  Scenario scenario = streamOf(20, 100, 2, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  scenario.flows[0].receiver.pace = 2s;
  scenario.faults = {{Kind::Exit, 0, 0, 50ms, 0s}};
  scenario.healsAt = 60s;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == 20);
  CHECK(simulation.receiver(0).lastProgress() > 5s);
}

TEST_CASE("eager messages beyond the receiver's window wait for it, and all arrive") {
  Scenario scenario = streamOf(100, size_t{64} * 1024, 1, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  for (HostPlan& host : scenario.hosts) host.eagerBytes = size_t{64} * 1024;
  scenario.flows[0].sender.window = kMaxReceives;
  scenario.flows[0].receiver.pace = 20ms;
  scenario.healsAt = 1s;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.cluster().world.reached(Mark::CreditRanOut));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
}

TEST_CASE("a sender that has not heard of a fence cannot write through a new endpoint at the old address") {
  std::vector<std::byte> source(kLarge, std::byte{1});
  std::vector<std::byte> target(kLarge);
  Scenario scenario;
  scenario.hosts.resize(3);
  scenario.quirks = {.connects = false, .movesOnlyWhenPolled = false, .reusesAddresses = true};
  Cluster cluster(scenario);
  Connection aborted(cluster, 0, 1);
  Connection other(cluster, 2, 1);
  REQUIRE((aborted.establish() && other.establish()));
  // The other comm keeps the memory registered, and so the key alive.
  ReceiveBuffer buffer{target.data(), target.size()};
  Request* request = nullptr;
  REQUIRE(other.receiver->registerMemory({target.data(), target.size()}, buffer.registration) == Status::Ok);
  REQUIRE(aborted.receiver->registerMemory({target.data(), target.size()}, buffer.registration) == Status::Ok);

  // One message opens the lane, and a second receive leaves the sender holding a grant.
  REQUIRE(aborted.sender->send({source.data(), source.size()}, request) == Status::Ok);
  for (int i = 0; i < 2; ++i) REQUIRE(aborted.receiver->receive({&buffer, 1}, request) == Status::Ok);
  cluster.world.runFor(200ms);
  REQUIRE(target == source);

  cluster.hosts[0].addStops(1);
  aborted.receiver->deregisterMemory(buffer.registration);
  std::fill(target.begin(), target.end(), std::byte{0});
  REQUIRE(other.sender->send({source.data(), source.size()}, request) == Status::Ok);
  cluster.world.runFor(200ms);
  REQUIRE(aborted.sender->send({source.data(), source.size()}, request) == Status::Ok);
  cluster.world.runFor(200ms);
  CHECK(std::count(target.begin(), target.end(), std::byte{1}) == 0);
}

constexpr size_t kOpenAtOnce = 8;

// Sends messages one way, to `target` and the buffers behind it, and returns how often the transports allocated.
size_t allocationsIn(size_t rounds, Connection& connection, const SendBuffer& source, const ReceiveBuffer& target) {
  const size_t before = Allocations::byTransport;
  size_t errors = 0;
  const auto call = [&](Host& host, auto function) { errors += host.call(function) == Status::Ok ? 0U : 1U; };
  for (size_t round = 0; round < rounds && errors == 0; ++round) {
    std::array<Request*, 2 * kOpenAtOnce> requests{};
    for (size_t i = 0; i < requests.size(); i += 2) {
      call(connection.sendingHost, [&] { return connection.sender->send(source, requests[i]); });
      ReceiveBuffer slot = target;
      slot.data += i / 2 * target.bytes;
      call(connection.receivingHost, [&] { return connection.receiver->receive({&slot, 1}, requests[i + 1]); });
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      for (bool done = false; !done && errors == 0; connection.world.runFor(20us)) {
        call(i % 2 == 0 ? connection.sendingHost : connection.receivingHost,
             [&] { return requests[i]->test(done, nullptr); });
        errors += connection.world.failure().size();
      }
    }
  }
  CHECK(errors == 0);
  return Allocations::byTransport - before;
}

TEST_CASE("small sends that are posted together share a system call, and have left when they test as done") {
  constexpr size_t kSends = 8;
  Scenario scenario = streamOf(0, 0);
  scenario.traits.cpuCopies = GENERATE(true, false);
  Cluster cluster(scenario);
  Connection connection(cluster, 0, 1);
  REQUIRE(connection.establish());
  cluster.world.runFor(100ms);
  const auto finishes = [](Host& host, Request* request) {
    bool done = false;
    return host.call([&] { return request->test(done, nullptr); }) == Status::Ok && done;
  };

  const size_t before = cluster.wire.launched();
  std::array<Request*, kSends> sends{};
  for (size_t i = 0; i < kSends; ++i) {
    const SendBuffer source{reinterpret_cast<const std::byte*>(&i), sizeof i};
    REQUIRE(connection.sendingHost.call([&] { return connection.sender->send(source, sends[i]); }) == Status::Ok);
  }
  for (Request* send : sends) CHECK(finishes(connection.sendingHost, send));
  CHECK(cluster.wire.launched() - before == (scenario.traits.cpuCopies ? 1 : kSends));

  cluster.world.runFor(100ms);
  for (size_t i = 0; i < kSends; ++i) {
    size_t value = SIZE_MAX;
    const ReceiveBuffer target{reinterpret_cast<std::byte*>(&value), sizeof value};
    Request* receive = nullptr;
    REQUIRE(connection.receivingHost.call([&] {
      return connection.receiver->receive({&target, 1}, receive);
    }) == Status::Ok);
    REQUIRE(finishes(connection.receivingHost, receive));
    CHECK(value == i);
  }
}

TEST_CASE("messages in a steady state allocate nothing") {
  const size_t bytes = GENERATE(size_t{0}, size_t{500}, kLarge);
  std::vector<std::byte> source(bytes + 1);
  std::vector<std::byte> target(kOpenAtOnce * kLarge);
  Scenario scenario = streamOf(0, 0, 2, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  scenario.traits.hasImmediateData = GENERATE(true, false);
  scenario.quirks.movesOnlyWhenPolled = false;
  CAPTURE(bytes, scenario.hosts[0].protocol, scenario.traits.hasImmediateData);
  Cluster cluster(scenario);
  Connection connection(cluster, 0, 1);
  REQUIRE(connection.establish());
  SendBuffer sent{source.data(), bytes};
  ReceiveBuffer received{target.data(), kLarge};
  REQUIRE(connection.receiver->registerMemory({target.data(), target.size()}, received.registration) == Status::Ok);

  // Long enough for the first tests of the control rail, each of which opens an endpoint.
  CHECK(allocationsIn(500, connection, sent, received) > 0);
  CHECK(allocationsIn(20, connection, sent, received) == 0);
}

}  // namespace
}  // namespace weft::sim
