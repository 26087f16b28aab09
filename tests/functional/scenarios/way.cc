// Hosts whose best-looking interface is not the way to the peer, and standbys that take over.
#include <array>
#include <fstream>

#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

constexpr size_t kWayPayload = 2 * kMiB;
constexpr uint64_t kOnlyHeartbeats = 100 * kKiB;
constexpr Seconds kWayPatience = 30;

// What this host's interface has sent and received.
uint64_t bytesThrough(const std::string& name) {
  std::ifstream table("/proc/thread-self/net/dev");
  for (std::string word; table >> word;) {
    if (word != name + ":") continue;
    std::array<uint64_t, 9> columns{};
    for (uint64_t& column : columns) table >> column;
    return columns.front() + columns.back();
  }
  fail(text("there is no interface ", name));
}

uint64_t payloadThrough(Comm& comm, const std::string& name) {
  const uint64_t before = bytesThrough(name);
  Transfer(comm, messagesOf({kWayPayload / 2}, 2)).finish();
  return bytesThrough(name) - before;
}

// For ranks 0 and 1. A better path may answer only after traffic has begun, or be held down for a while.
void awaitTrafficOn(Rank& self, Comm& comm, const std::string& name) {
  const Seconds start = now();
  while (!self.broadcast(payloadThrough(comm, name) >= kWayPayload * 3 / 4)) {
    if (now() - start > kWayPatience) fail(text("the traffic does not take ", name));
    sleepFor(0.1);
  }
}

// A test of the rail in use compares it with a standby, so a few transfers may coincide with probes on that.
void checkSpared(Rank& self, Comm& comm, const std::string& name) {
  constexpr int kTries = 8;
  for (int tries = 1; !self.broadcast(payloadThrough(comm, name) < kOnlyHeartbeats); ++tries) {
    if (tries == kTries) fail(text("the traffic takes ", name));
    sleepFor(0.3);
  }
}

// The traffic from rank 0 to rank 1 takes `used` and not `spared`, and nothing is worth a warning.
void checkWay(Rank& self, const std::string& used, const std::string& spared = "") {
  self.barrier();
  const Log log;
  Comm comm = connectRanks(self, 0, 1);
  awaitTrafficOn(self, comm, used);
  if (!spared.empty()) checkSpared(self, comm, spared);
  sleepFor(1.2);  // a rail that should have answered is warned of after a second
  log.checkNoWarning();
  self.barrier();
}

int speedOfFirstDevice(Rank& self) {
  Properties properties;
  CHECK_OK(self.net().properties(0, properties));
  return properties.speed;
}

// Keeps the kernel's own link-local addresses out of a test, since they become usable only after a second or two.
void dropLinkLocal(const std::string& name) { shell(text("ip -6 address flush dev ", name, " scope link")); }

// Moves the address of NIC rail<index> to a bridge over it. A bridge over a veth ranks below a plain NIC, so this gives
// a slower path, which veths of one speed cannot.
void demote(const Rank& self, int index) {
  shell(text("ip address flush dev rail", index, "; ip link add name lan mtu 9000 up type bridge; ip link set rail",
             index, " master lan; ip address add ", railAddress(self.index(), index),
             "/24 dev lan; ip link show lan >/dev/null"));
}

void addOverlay(const Rank& self, const char* name) {
  shell(text("ip link add name ", name, " up type vxlan id 7 dstport 4789 remote ", railAddress(self.next(), 0),
             "; ip address add 100.64.0.", self.index() + 1, "/24 dev ", name));
}

void passesOverAnOverlay(Rank& self) {
  const Network network(self, rails(self, 1));
  addOverlay(self, "eth9");
  CHECK_EQ(speedOfFirstDevice(self), 10'000);
  checkWay(self, "rail0", "eth9");
}

void countsAMacvlanAndItsParentOnce(Rank& self) {
  const Network network(self, rails(self, 1));
  shell(text("ip link add name eth1 link rail0 up type macvlan mode bridge; ip address add 10.78.0.", self.index() + 1,
             "/24 dev eth1"));
  CHECK_EQ(speedOfFirstDevice(self), 10'000);
  checkWay(self, "rail0", "eth1");
}

// Each host's best NIC is for its storage. The default route would carry packets between the two, through the LAN.
void passesOverStoragePorts(Rank& self, bool sameAddress) {
  const int host = self.index();
  const Network network(self, {rail(self, 0), {"storage", text("10.9.", sameAddress ? 0 : host, ".1/24"), 1 + host}});
  demote(self, 0);
  shell(text("ip route add default via ", railAddress(self.next(), 0)));
  checkWay(self, "lan", "storage");
}

// Neighbours in the ring have a cable of their own, and opposite hosts only the LAN.
void findsEachWayInARing(Rank& self) {
  const int host = self.index();
  const int before = self.previous();
  const Network network(self, {rail(self, 0),
                               {"right", text("10.2.", host, ".1/24"), 1 + host},
                               {"left", text("10.2.", before, ".2/24"), 1 + before}});
  demote(self, 0);
  self.barrier();
  const Log log;
  for (int other = 1; other < self.count(); ++other) {
    if (host == 0 || host == other) {
      Comm comm = connectRanks(self, 0, other);
      const bool byRight = (other == 1) == (host == 0);
      const uint64_t bytes = payloadThrough(comm, other == 2 ? "lan" : byRight ? "right" : "left");
      CHECK(bytes >= kWayPayload * 3 / 4);
    }
    self.barrier();
  }
  log.checkNoWarning();
}

// The cable joins the first port of one host with the second of the other.
void usesALinkLocalCable(Rank& self, bool v6) {
  const int host = self.index();
  const auto port = [&](int number) {
    return Nic{number == host ? "cable" : "unused", text("fe80::", host + 1, ":", number + 1, "/64"),
               number == host ? 1 : 2 + host};
  };
  const Network network(self, v6 ? Nics{rail(self, 0), port(0), port(1)}
                                 : Nics{rail(self, 0), {"cable", text("169.254.7.", host + 1, "/16"), 1}});
  if (!v6) dropLinkLocal("cable");
  demote(self, 0);
  checkWay(self, "cable", "lan");
}

// The first address of each host is its own affair, and has the default route.
void reachesAnAlias(Rank& self, const char* setting, bool routed) {
  const int host = self.index();
  const Network network(self, {{"eth0", text("10.", 8 + host, ".0.1/24"), 0}});
  shell(text("ip address add 10.1.", routed ? host : 0, ".", host + 1, "/24 dev eth0 label eth0:1"));
  setVariable("NCCL_SOCKET_IFNAME", setting);
  if (!routed) return checkWay(self, "eth0");
  shell(text("ip route add 10.1.0.0/16 dev eth0; ip route add 10.8.0.0/15 via 10.", 8 + host, ".0.254"));
  self.barrier();
  Comm comm = connectRanks(self, 0, 1);
  awaitTrafficOn(self, comm, "eth0");
}

void reachesTheAddressOnLoopback(Rank& self, const char* setting) {
  const Network network(self, {{"uplink", text("fe80::", self.index() + 1, "/64"), 0}});
  // Link-local addresses would do too, were it not for this.
  setVariable("NCCL_SOCKET_FAMILY", "AF_INET");
  setVariable("NCCL_SOCKET_IFNAME", setting);
  shell(text("ip address add 10.5.0.", self.index() + 1,
             "/32 dev lo; ip route add 0.0.0.0/0 via inet6 fe80::", self.next() + 1, " dev uplink"));
  checkWay(self, "uplink");
}

void reachesAHostWithOnlyIpv6(Rank& self) {
  const Network network(self, {{"eth0", text("fd77::", self.index() + 1, "/64"), 0}});
  if (self.index() == 0) shell("ip address add 10.77.0.1/24 dev eth0");
  checkWay(self, "eth0");
}

// Host 2 has the address of host 1's first NIC, in host 0's subnet. It refuses at once, while the way to host 1 is cut.
void ignoresAnotherHostsRefusal(Rank& self) {
  const int host = self.index();
  Nics nics{{"storage", host == 0 ? "10.9.0.1/24" : "10.9.0.2/24", host == 1 ? 2 : 1}};
  if (host != 2) nics.push_back(rail(self, 0));
  const Network network(self, nics);
  if (host == 1) network.cut(1, Fault::Deaf);
  self.barrier();
  if (host == 2) return self.barrier();
  if (host == 1) {
    Listener listener(self.net());
    self.tell(0, listener.handle());
    sleepFor(4.5);
    network.heal(1, Fault::Deaf);
    Comm comm = listener.accept();
    Transfer(comm, mixedMessages()).finish();
  } else {
    Comm comm = Connector(self.net(), self.hear<Handle>(1)).connect();
    Transfer(comm, mixedMessages()).finish();
  }
  self.barrier();
}

void fallsBackAndReturns(Rank& self, const Network& network, const std::string& standby) {
  const std::string& own = network.nics()[0].name;
  self.barrier();
  Comm comm = connectRanks(self, 0, 1);
  awaitTrafficOn(self, comm, own);
  checkSpared(self, comm, standby);
  const Log log;
  if (self.index() == 1) network.cut(0, Fault::Silent);
  awaitTrafficOn(self, comm, standby);
  if (comm.sends() && !onSoftRoce()) waitFor("a warning", [&] { return !log.warnings({own, hostName(1)}).empty(); });
  self.barrier();
  if (self.index() == 1) network.heal(0, Fault::Silent);
  awaitTrafficOn(self, comm, own);
}

void fallsBackToASlowerPath(Rank& self) {
  const Network network(self, rails(self, 2));
  demote(self, 1);
  fallsBackAndReturns(self, network, "lan");
}

void fallsBackToANeighbour(Rank& self) {
  setVariable("OFI_NCCL_FORCE_NUM_RAILS", "1");
  const Network network(self, rails(self, 2));
  fallsBackAndReturns(self, network, network.nics()[1].name);
}

// Only rank 0 has the setting.
void neverUsesWhatIsExcluded(Rank& self, const char* name, const char* value) {
  const Network network(self, rails(self, 2));
  setVariable("WEFT_PEER_TIMEOUT", "2");
  if (self.index() == 0) setVariable(name, value);
  self.barrier();
  Comm comm = connectRanks(self, 0, 1);
  awaitTrafficOn(self, comm, "rail1");
  if (self.index() == 1) network.cut(1, Fault::Silent);
  self.barrier();
  const Memory memory(comm, kWayPayload);
  CHECK(comm.post(memory.whole()).wait() != Result::Success);
  CHECK(bytesThrough("rail0") < kOnlyHeartbeats);
  self.barrier();
}

// The hosts' only route to each other's allowed NIC leads through the excluded one.
void takesNoDetourThroughWhatIsExcluded(Rank& self) {
  const int host = self.index();
  const Network network(self, {rail(self, 0), {"data", text("10.9.", host, ".1/24"), 1 + host}});
  shell("ip route add default via " + railAddress(self.next(), 0));
  setVariable("WEFT_NICS", "^rail0");
  const Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  const Log log;
  CHECK(connector.awaitError() != Result::Success);
  self.barrier();
  CHECK(bytesThrough("rail0") < kOnlyHeartbeats);
  if (host == 0) CHECK(!log.warnings({"WEFT_NICS"}).empty() || !log.warnings({"given up"}).empty());
}

// For providers without IP, whose NIC is rail0 here. The best interface that is left for TCP leads nowhere.
void findsTheSideChannel(Rank& self) {
  const int host = self.index();
  const Network network(self, {rail(self, 0), rail(self, 1), {"storage", text("10.9.", host, ".1/24"), 2 + host}});
  demote(self, 1);
  setVariable("NCCL_SOCKET_IFNAME", "^rail");
  self.net();  // the stand-in may warn as it starts
  self.barrier();
  const Log log;
  Ring ring(self);
  circulate(ring);
  log.checkNoWarning();
  self.barrier();
}

void restartsOnFewPorts(Rank& self) {
  constexpr int kRestarts = 40;
  const Network network(self, rails(self, 1));
  shell("sysctl -qw net.ipv4.ip_local_port_range='40000 40031'");
  for (int restart = 0; restart < kRestarts; ++restart) {
    // The newest ABI lets the plugin start afresh.
    std::unique_ptr<Net> net = startNet(kAbiVersions.back());
    {
      Listener listener(*net);
      Ring ring(Connector(*net, passHandleBack(self, listener)), listener);
      circulate(ring, messagesOf({8, 300 * kKiB}));
      self.barrier();
    }
    // The hosts take turns to close first.
    if (restart % 2 == self.index()) net.reset();
    self.barrier();
  }
}

}  // namespace

void addWayScenarios(Scenarios& scenarios) {
  const auto add = [&](const std::string& name, Mode modes, std::function<void(Rank&)> run, int ranks = 2) {
    scenarios.push_back({"way/" + name, ranks, modes, std::move(run)});
  };
  const auto with = [](auto run, auto... arguments) { return [=](Rank& self) { run(self, arguments...); }; };
  add("overlay", Untouched, passesOverAnOverlay);
  add("macvlan", Untouched, countsAMacvlanAndItsParentOnce);
  add("storage-ports", AnyProtocol, with(passesOverStoragePorts, false));
  add("same-address-on-both", Untouched, with(passesOverStoragePorts, true));
  add("ring", AnyProtocol, findsEachWayInARing, 4);
  add("link-local-ipv4", Untouched, with(usesALinkLocalCable, false));
  add("link-local-ipv6", AnyMode, with(usesALinkLocalCable, true));
  add("alias", Untouched, with(reachesAnAlias, "", false));
  add("alias-by-label", Untouched, with(reachesAnAlias, "eth0:1", false));
  add("alias-routed", Untouched, with(reachesAnAlias, "", true));
  add("address-on-lo", Untouched, with(reachesTheAddressOnLoopback, ""));
  add("address-on-lo-by-name", Untouched, with(reachesTheAddressOnLoopback, "lo"));
  add("only-ipv6-in-common", Workers, reachesAHostWithOnlyIpv6);
  add("another-host-refuses", Untouched, ignoresAnotherHostsRefusal, 3);
  add("slower-path", AnyMode, fallsBackToASlowerPath);
  add("neighbour", AnyProtocol, fallsBackToANeighbour);
  add("excluded-by-subnet", Rdma, with(neverUsesWhatIsExcluded, "WEFT_NICS", "^10.77.0.0/24"));
  add("excluded-by-tcp-iface", SendRecv, with(neverUsesWhatIsExcluded, "FI_TCP_IFACE", "rail1"));
  add("excluded-detour", Untouched, takesNoDetourThroughWhatIsExcluded);
  add("side-channel", Untouched, findsTheSideChannel);
  add("few-ports", Workers, restartsOnFewPorts);
}

}  // namespace weft::functional
