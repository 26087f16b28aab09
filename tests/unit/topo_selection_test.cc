#include "topo/selection.h"

#include "topo/pci.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

using Catch::Contains;
using Family = base::IpAddress::Family;
using Host = std::vector<topo::NetInterface>;
using Names = std::vector<std::string>;

topo::NetInterface nic(const char* name, uint32_t speedMbps, std::initializer_list<const char*> addresses) {
  topo::NetInterface interface;
  interface.name = name;
  interface.speedMbps = speedMbps;
  interface.loopback = interface.name == "lo";
  for (const char* address : addresses) interface.addresses.push_back({ip(address), 24});
  return interface;
}

Names chosen(const Host& host, const topo::NicHints& hints = {}) {
  Names names;
  for (const topo::ChosenInterface& interface : take(topo::chooseInterfaces(host, hints)))
    if (!interface.standby) names.push_back(interface.name);
  return names;
}

Host server() {
  return {nic("lo", 0, {"127.0.0.1", "::1"}), nic("eno1", 1000, {"192.0.2.1"}),
          nic("eth1", 100000, {"fe80::1", "2001:db8::1", "198.51.100.1"}), nic("eth10", 100000, {"203.0.113.1"}),
          nic("docker0", 400000, {"172.17.0.1"})};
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

TEST_CASE("container bridges, link-local addresses and loopback are last resorts, in that order") {
  Host host = {nic("lo", 0, {"127.0.0.1"}), nic("eth0", 25000, {"fe80::2"}), nic("br-1f2e", 0, {"172.18.0.1"})};
  CHECK(chosen(host) == Names{"br-1f2e"});
  host.pop_back();
  CHECK(chosen(host) == Names{"eth0"});
  host.back().up = false;
  CHECK(chosen(host) == Names{"lo"});
}

TEST_CASE("a bond's ports are left to the bond") {
  Host host = {nic("lo", 0, {"127.0.0.1"}), nic("eth0", 25000, {"192.0.2.1"}), nic("eth1", 25000, {"192.0.2.2"})};
  host[1].isMember = true;
  CHECK(chosen(host) == Names{"eth1"});
  CHECK(chosen(host, {"eth", "", {}}) == Names{"eth1"});
  CHECK(chosen(host, {"eth0", "", {}}) == Names{"eth0"});
}

TEST_CASE("IPv4 is preferred, and the family can be forced") {
  CHECK(take(topo::chooseInterfaces(server(), {})).front().address.ip == ip("198.51.100.1"));
  const auto v6 = take(topo::chooseInterfaces(server(), {"", "", Family::V6}));
  REQUIRE(v6.size() == 1);
  CHECK(v6.front().address.ip == ip("2001:db8::1"));
}

TEST_CASE("an interface without carrier stays a rail, and pushes out no other") {
  Host host = server();
  host[2].carrier = false;
  host[2].speedMbps = 0;
  CHECK(chosen(host) == Names{"eth1", "eth10"});
  CHECK(take(topo::chooseInterfaces(host, {})).front().speedMbps == 100000);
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
