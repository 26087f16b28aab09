#include "topo/selection.h"

#include "topo/kinds.h"
#include "topo/pci.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

using Catch::Contains;
using Family = base::IpAddress::Family;
using Host = std::vector<topo::NetInterface>;
using Names = std::vector<std::string>;

topo::NetInterface nic(const char* name, uint32_t speedMbps, std::initializer_list<const char*> addresses,
                       const char* type = "") {
  topo::NetInterface interface;
  interface.name = name;
  interface.speedMbps = speedMbps;
  interface.loopback = interface.name == "lo";
  interface.type = type;
  interface.mtu = 1500;
  for (const char* address : addresses) interface.addresses.push_back({ip(address), 24});
  return interface;
}

// An interface's index is its place in the list, from 1.
std::vector<topo::ChosenInterface> offered(Host host, const topo::NicHints& hints = {}) {
  for (unsigned index = 0; index < host.size(); ++index) host[index].index = index + 1;
  topo::classify(host);
  return take(topo::chooseInterfaces(host, hints));
}

Names standbys(const Host& host, const topo::NicHints& hints = {}) {
  Names all;
  for (const topo::ChosenInterface& it : offered(host, hints)) {
    if (it.standby && it.kind != base::NicKind::LastResort) all.push_back(it.name + " " + it.address.ip.text());
  }
  return all;
}

Names chosen(const Host& host, const topo::NicHints& hints = {}) {
  Names names;
  for (const topo::ChosenInterface& interface : offered(host, hints))
    if (!interface.standby) names.push_back(interface.name);
  return names;
}

Host server() {
  return {nic("lo", 0, {"127.0.0.1", "::1"}), nic("eno1", 1000, {"192.0.2.1"}),
          nic("eth1", 100000, {"fe80::1", "2001:db8::1", "198.51.100.1"}), nic("eth10", 100000, {"203.0.113.1"}),
          nic("docker0", 400000, {"172.17.0.1"}, "bridge")};
}

TEST_CASE("the fastest ordinary interfaces are chosen") {
  CHECK(chosen(server()) == Names{"eth1", "eth10"});
  CHECK(chosen(server(), {"", "^eth", {}}) == Names{"eno1"});
  CHECK(chosen({nic("a", 1000, {"192.0.2.1"}), nic("b", 0, {"192.0.2.2"}), nic("c", 10000, {"192.0.2.3"})}) ==
        Names{"b", "c"});
}

TEST_CASE("all that the user names are used, and WEFT_NICS wins") {
  CHECK(chosen(server(), {"", "e", {}}) == Names{"eno1", "eth1", "eth10"});
  CHECK(chosen(server(), {"lo,docker", "eth", {}}) == Names{"lo", "docker0"});
}

TEST_CASE("link-local addresses, tunnels, container bridges and loopback are last resorts, in that order") {
  Host host = {nic("lo", 0, {"127.0.0.1"}), nic("a", 0, {"172.18.0.1"}, "bridge"),
               nic("b", 400000, {"100.64.0.1"}, "wireguard"), nic("c", 25000, {"fe80::2"})};
  for (const char* best : {"c", "b", "a", "lo"}) {
    CHECK(chosen(host) == Names{best});
    host.pop_back();
  }
}

TEST_CASE("slower ports, other subnets and tunnels stand by, best first") {
  Host host = server();
  host.push_back(nic("eth7", 800000, {"100.64.0.1", "fe80::7"}, "vxlan"));
  CHECK(chosen(host) == Names{"eth1", "eth10"});
  CHECK(standbys(host) == Names{"eth1 2001:db8::1", "eno1 192.0.2.1", "eth7 100.64.0.1"});
}

TEST_CASE("what is excluded does not stand by, nor does what may run over it") {
  Host host = server();
  host[1].addresses.push_back({ip("fe80::9"), 64});
  host.push_back(nic("vpn", 0, {"100.64.0.1"}, "tun"));
  host.push_back(nic("child", 1000, {"10.0.0.1"}, "macvlan"));
  host.back().lower = 2;
  for (const char* list : {"^eno1", "^192.0.2.0/24"}) CHECK(standbys(host, {list, ""}) == Names{"eth1 2001:db8::1"});
  CHECK(standbys(host, {"=eth10", ""}).empty());
}

TEST_CASE("what is stacked on one port counts once") {
  Host host = {nic("eth0", 25000, {"fe80::1"}), nic("x", 25000, {"10.0.0.1"}, "vlan"),
               nic("y", 25000, {"10.0.1.1"}, "macvlan")};
  host[1].lower = 1;
  host[2].lower = 2;
  CHECK(chosen(host) == Names{"x"});
  CHECK(standbys(host) == Names{"y 10.0.1.1"});
  CHECK(offered(host)[0].port == offered(host)[1].port);

  // In a container, the parents are elsewhere.
  for (topo::NetInterface& child : host) child.lowerNamespace = 0;
  CHECK(chosen(host) == Names{"x", "y"});
  host[2].lower = 1;
  CHECK(chosen(host) == Names{"x"});
}

TEST_CASE("a bridge is as good as its uplink, and a veth or a tap is a NIC only where there is no hardware") {
  Host host = {nic("docker0", 10000, {"10.0.0.1"}, "bridge"), nic("p", 10000, {}, "veth"),
               nic("q", 10000, {"10.0.1.1"}, "veth"), nic("r", 10000, {"10.0.2.1"}, "tun"), nic("eth0", 1000, {})};
  host[1].master = host[4].master = 1;
  CHECK(chosen(host) == Names{"docker0"});
  CHECK(offered(host).front().speedMbps == 1000);
  host.pop_back();
  CHECK(chosen(host) == Names{"q", "r"});
  host.back().pointToPoint = true;
  CHECK(chosen(host) == Names{"q"});
}

TEST_CASE("a port into an overlay is no NIC, whatever its name") {
  Host host = {nic("ovs-system", 0, {}, "openvswitch"), nic("eno1", 10000, {}),
               nic("a", 0, {"192.0.2.1"}, "openvswitch"), nic("b", 0, {"10.244.0.2"}, "openvswitch")};
  host[1].master = 1;
  host[3].mtu = 1400;
  CHECK(chosen(host) == Names{"a"});
  host[1] = nic("eno1", 1000, {"192.0.2.1"});
  CHECK(chosen(host) == Names{"eno1"});
  host = {nic("out", 10000, {"192.0.2.1"}, "veth"), nic("within", 10000, {"10.244.0.2"}, "veth")};
  host[0].lowerNamespace = 0;
  CHECK(chosen(host) == Names{"out"});
}

TEST_CASE("a host's address on loopback has the speed of its unnumbered uplinks") {
  Host host = {nic("lo", 0, {"127.0.0.1", "10.5.0.1"}), nic("eno1", 1000, {"192.0.2.1"}),
               nic("up", 100000, {"fe80::1"})};
  CHECK(chosen(host) == Names{"eno1"});
  host[2].routesV4 = true;
  CHECK(offered(host).front().address.ip == ip("10.5.0.1"));
  CHECK(offered(host).front().speedMbps == 100000);
}

TEST_CASE("FI_TCP_IFACE beats NCCL's settings, and NCCL_COMM_ID counts when it would in NCCL") {
  CHECK(chosen(server(), {.nics = "", .socketIfname = "eno1", .tcpIface = "eth1"}) == Names{"eth1"});
  CHECK_FALSE(topo::chooseInterfaces(server(), {.nics = "^eth1", .socketIfname = "", .tcpIface = "eth1"}));
  topo::NicHints hints{.nics = "", .socketIfname = "", .commId = ip("192.0.2.200")};
  CHECK(chosen(server(), hints) == Names{"eno1"});
  CHECK(standbys(server(), hints).empty());
  Host host = server();
  host[3].name = "ib0";
  CHECK(chosen(host, hints) == Names{"eth1", "ib0"});
}

TEST_CASE("a bond's ports are left to the bond") {
  Host host = {nic("lo", 0, {"127.0.0.1"}), nic("eth0", 25000, {"192.0.2.1"}), nic("eth1", 25000, {"192.0.2.2"})};
  host[1].isMember = true;
  CHECK(chosen(host) == Names{"eth1"});
  CHECK(chosen(host, {"eth", "", {}}) == Names{"eth1"});
  CHECK(chosen(host, {"eth0", "", {}}) == Names{"eth0"});
}

TEST_CASE("IPv4 is preferred, and the family can be forced") {
  CHECK(offered(server()).front().address.ip == ip("198.51.100.1"));
  const auto v6 = take(topo::chooseInterfaces(server(), {"", "", Family::V6}));
  REQUIRE(v6.size() == 1);
  CHECK(v6.front().address.ip == ip("2001:db8::1"));
}

TEST_CASE("an interface without carrier stays a rail, and pushes out no other") {
  Host host = server();
  host[2].carrier = false;
  host[2].speedMbps = 0;
  CHECK(chosen(host) == Names{"eth1", "eth10"});
  CHECK(offered(host).front().speedMbps == 100000);
  host[3].carrier = false;
  CHECK(chosen(host) == Names{"eno1", "eth1", "eth10"});
}

TEST_CASE("when nothing matches, the error names the setting and what exists") {
  const auto none = topo::chooseInterfaces(server(), {"", "ib0", {}});
  REQUIRE_FALSE(none);
  CHECK_THAT(none.error().message, Contains("NCCL_SOCKET_IFNAME=ib0") && Contains("eno1 (192.0.2.1)"));
  CHECK_FALSE(topo::chooseInterfaces({}, {}));
}

TEST_CASE("this host's loopback is read") {
  const auto interfaces = take(topo::readInterfaces());
  const auto loopback = take(topo::chooseInterfaces(interfaces, {"=lo", "", {}})).at(0);
  CHECK(loopback.address.ip == ip("127.0.0.1"));
  CHECK(loopback.address.prefixBits == 8);
  CHECK(std::any_of(interfaces.begin(), interfaces.end(), [](auto& it) { return it.loopback && it.carrier; }));
  CHECK(loopback.pciAddress.empty());
}

TEST_CASE("PCI addresses are told from other bus names") {
  CHECK(topo::isPciAddress("0000:3b:00.1"));
  CHECK_FALSE(topo::isPciAddress("N/A"));
  CHECK_FALSE(topo::isPciAddress("../../../etc"));
  CHECK(topo::pciPath("").empty());
}

}  // namespace
}  // namespace weft::test
