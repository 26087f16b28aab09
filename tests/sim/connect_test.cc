// Connections that must not come about, and what the user is told.
#include <catch2/catch.hpp>

#include "link/bootstrap/connection.h"
#include "link/bootstrap/listen_handle.h"
#include "sim/connection.h"

namespace weft::sim {
namespace {

using Catch::Contains;

std::string onlyWarning(const Host& host) {
  REQUIRE(host.warnings().size() == 1);
  return host.warnings().front();
}

link::ListenHandle decodedHandle(const Connection& connection) { return link::decodeHandle(connection.handle).value(); }

std::string ourVersion() { return base::format("version {};", link::kWireVersion); }

TEST_CASE("a handle of another wire version is refused at once, with both versions") {
  Cluster cluster({});
  Connection connection(cluster, 0, 1);
  connection.handle = link::encodeHandle(decodedHandle(connection), 999);
  CHECK_FALSE(connection.establish(1us));
  CHECK(connection.connectStatus == Status::InvalidUsage);
  CHECK_THAT(onlyWarning(cluster.hosts[0]), Contains("version 999") && Contains(ourVersion()));
}

TEST_CASE("a hello of another wire version fails the accept, and is told our version") {
  Cluster cluster({});
  Connection connection(cluster, 0, 1);
  const link::ListenHandle handle = decodedHandle(connection);
  Bootstrap& client = cluster.hosts[0].bootstrap();
  cluster.hosts[0].addStops(1);
  client.connect(std::nullopt, handle.addresses[0], handle.port,
                 link::encodeBootstrapMessage({999, handle.device, handle.listener}, uint8_t{0}));
  CHECK_FALSE(connection.establish());
  CHECK(connection.acceptStatus == Status::InvalidUsage);
  CHECK_THAT(onlyWarning(cluster.hosts[1]), Contains("version 999") && Contains(ourVersion()));

  cluster.world.runFor(10ms);
  const fabric::BootstrapEvent reply = client.poll().value();
  CHECK(base::Reader(reply.message).read<link::Preamble>().value().version == link::kWireVersion);
}

TEST_CASE("ranks with different protocols both fail, and name both protocols") {
  Scenario scenario;
  scenario.hosts[1].protocol = Protocol::SendRecv;
  Cluster cluster(scenario);
  Connection connection(cluster, 0, 1);
  CHECK_FALSE(connection.establish());
  CHECK(connection.connectStatus == Status::InvalidUsage);
  CHECK(connection.acceptStatus == Status::InvalidUsage);
  for (const Host& host : cluster.hosts) {
    CHECK_THAT(onlyWarning(host), Contains("protocol rdma") && Contains("protocol sendrecv"));
  }
}

TEST_CASE("a stale handle fails promptly and leaves the listener at its port alone") {
  Cluster cluster({});
  Connection connection(cluster, 0, 1);
  link::ListenHandle stale = decodedHandle(connection);
  std::string cause;
  SECTION("from an earlier run") {
    ++stale.device;
    cause = "earlier run";
  }
  SECTION("of a listener that is gone") {
    ++stale.listener;
    cause = "stale";
  }
  const Handle genuine = std::exchange(connection.handle, link::encodeHandle(stale));
  CHECK_FALSE(connection.establish(1s));
  CHECK(connection.connectStatus == Status::RemoteError);
  CHECK_THAT(onlyWarning(cluster.hosts[0]), Contains("host1") && Contains(cause));
  CHECK(cluster.hosts[1].warnings().empty());

  connection.handle = genuine;
  connection.connectStatus = Status::Ok;
  CHECK(connection.establish());
}

TEST_CASE("a connect to a silent peer ends at the peer timeout, and not before") {
  Scenario scenario;
  scenario.hosts[0].peerTimeout = 5s;
  Cluster cluster(scenario);
  Connection connection(cluster, 0, 1);
  cluster.hosts[1].addStops(1);
  CHECK_FALSE(connection.establish(4900ms));
  CHECK(connection.connectStatus == Status::Ok);
  CHECK_FALSE(connection.establish(300ms));
  CHECK(connection.connectStatus == Status::RemoteError);
  CHECK_THAT(onlyWarning(cluster.hosts[0]), Contains("host1 (10.0.0.2)") && Contains("WEFT_PEER_TIMEOUT (5 s)"));
}

TEST_CASE("a peer that was given up while it was stopped can connect again, and be connected to") {
  Scenario scenario;
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 2s;
  scenario.traits.cheapEndpoints = GENERATE(true, false);
  Cluster cluster(scenario);
  REQUIRE(Connection(cluster, 0, 1).establish());
  cluster.hosts[1].addStops(1);
  cluster.world.runFor(5s);
  cluster.hosts[1].addStops(-1);
  cluster.world.runFor(100ms);
  const size_t from = GENERATE(0U, 1U);
  CHECK(Connection(cluster, from, 1 - from).establish(1s));
}

}  // namespace
}  // namespace weft::sim
