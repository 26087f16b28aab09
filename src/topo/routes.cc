#include "topo/routes.h"

// The C library's headers must come before the kernel's.
#include <net/if.h>
#include <sys/socket.h>

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <optional>

#include "base/file.h"
#include "base/text.h"
#include "topo/netlink.h"

namespace weft::topo {
namespace {

using base::IpAddress;

constexpr unsigned kFirstRoutingTable = 7000;  // clear of those that distributions and clouds set up

unsigned bitsIn(const IpAddress& ip) { return ip.family == IpAddress::Family::V4 ? 32 : 128; }
void flipBit(IpAddress& ip, unsigned bit) { ip.bytes.at(bit / 8) ^= static_cast<uint8_t>(0x80U >> bit % 8); }

IpAddress subnetOf(const InterfaceAddress& address) {
  IpAddress subnet = address.ip;
  for (unsigned bit = address.prefixBits; bit < bitsIn(subnet); ++bit) {
    subnet.bytes.at(bit / 8) &= static_cast<uint8_t>(~(0x80U >> bit % 8));
  }
  return subnet;
}

netlink::Bytes bytesOf(const IpAddress& ip) { return std::as_bytes(std::span(ip.bytes).first(bitsIn(ip) / 8)); }

void noteRoute(NetInterface& interface, const IpAddress& destination, unsigned prefixBits) {
  const auto isOwnSubnet = [&](const InterfaceAddress& it) {
    return it.prefixBits == prefixBits && it.ip.sharesPrefix(destination, prefixBits);
  };
  if (destination.isLinkLocal() || std::ranges::any_of(interface.addresses, isOwnSubnet)) return;
  (destination.family == IpAddress::Family::V4 ? interface.routesV4 : interface.routesV6) = true;
}

// One interface, or one for each next hop.
std::vector<unsigned> exitsOf(netlink::Bytes attributes) {
  if (const auto exit = netlink::findAttribute(attributes, RTA_OIF)) return {netlink::read<uint32_t>(*exit)};
  std::vector<unsigned> exits;
  netlink::Bytes hops = netlink::findAttribute(attributes, RTA_MULTIPATH).value_or(netlink::Bytes());
  for (rtnexthop hop{}; (hop = netlink::read<rtnexthop>(hops)).rtnh_len > 0;
       hops = netlink::after(hops, hop.rtnh_len)) {
    exits.push_back(static_cast<unsigned>(hop.rtnh_ifindex));
  }
  return exits;
}

std::optional<unsigned> interfaceIntoSubnet(const InterfaceAddress& address) {
  for (unsigned bit = address.prefixBits; bit < bitsIn(address.ip); ++bit) {
    IpAddress neighbour = address.ip;
    flipBit(neighbour, bit);
    const KernelRoute route = findRoute(address.ip, neighbour);
    if (route.kind == KernelRoute::Kind::Outward) return route.interface;
  }
  return std::nullopt;
}

std::string fixCommands(const std::string& name, const InterfaceAddress& address, const std::string& rival) {
  const bool v4 = address.ip.family == IpAddress::Family::V4;
  const std::string_view ip = v4 ? "ip" : "ip -6";
  const unsigned table = kFirstRoutingTable + if_nametoindex(name.c_str());
  std::string commands = base::format("{0} route replace {1}/{2} dev {3} table {4}; {0} rule add from {5} table {4}",
                                      ip, subnetOf(address).text(), address.prefixBits, name, table, address.ip.text());
  // Otherwise each interface answers ARP for both addresses, and all incoming traffic uses one of them too.
  if (v4) {
    commands += base::format(
        "; sysctl -w net/ipv4/conf/{0}/arp_ignore=1 net/ipv4/conf/{1}/arp_ignore=1; "
        "ip neigh flush dev {0}; ip neigh flush dev {1}",
        name, rival);
  }
  return commands;
}

// The kernel takes the larger of the interface's value and the one for all.
long ipv4Setting(const std::string& interface, std::string_view name) {
  const auto read = [&](std::string_view scope) {
    return std::strtol(base::readFile(base::format("/proc/sys/net/ipv4/conf/{}/{}", scope, name)).c_str(), nullptr, 10);
  };
  return std::max(read("all"), read(interface));
}

}  // namespace

KernelRoute findRoute(const IpAddress& source, const IpAddress& target) {
  rtmsg question{};
  question.rtm_family = source.family == IpAddress::Family::V4 ? AF_INET : AF_INET6;
  question.rtm_src_len = question.rtm_dst_len = static_cast<uint8_t>(bitsIn(source));
  netlink::Request request(RTM_GETROUTE, question);
  request.add(RTA_SRC, bytesOf(source));
  request.add(RTA_DST, bytesOf(target));

  KernelRoute route;
  const std::optional<int> error = request.get([&](netlink::Bytes answer) {
    const uint8_t type = netlink::read<rtmsg>(answer).rtm_type;
    const std::vector<unsigned> exits = exitsOf(netlink::after(answer, sizeof(rtmsg)));
    if (type == RTN_LOCAL) route = {KernelRoute::Kind::ThisHost};
    if (type == RTN_UNICAST && !exits.empty()) route = {KernelRoute::Kind::Outward, exits.front()};
  });
  // These stand for no route, and for the types unreachable, prohibit and blackhole.
  for (const int none : {ENETUNREACH, EHOSTUNREACH, EACCES, EINVAL}) {
    if (error == none) return {KernelRoute::Kind::None};
  }
  return route;
}

void markRouted(std::vector<NetInterface>& interfaces) {
  const std::optional<int> error = netlink::Request(RTM_GETROUTE, rtmsg{}).dump([&](netlink::Bytes entry) {
    const auto route = netlink::read<rtmsg>(entry);
    if (route.rtm_type != RTN_UNICAST || (route.rtm_family != AF_INET && route.rtm_family != AF_INET6)) return;
    const netlink::Bytes attributes = netlink::after(entry, sizeof route);
    IpAddress destination{route.rtm_family == AF_INET ? IpAddress::Family::V4 : IpAddress::Family::V6};
    if (const auto bytes = netlink::findAttribute(attributes, RTA_DST)) {
      destination.bytes = netlink::read<decltype(destination.bytes)>(*bytes);
    }
    for (const unsigned exit : exitsOf(attributes)) {
      const auto found = std::ranges::find(interfaces, exit, &NetInterface::index);
      if (found != interfaces.end()) noteRoute(*found, destination, route.rtm_dst_len);
    }
  });
  if (error != 0) return;
  for (NetInterface& interface : interfaces) {
    for (InterfaceAddress& address : interface.addresses) {
      const bool routes = address.ip.family == IpAddress::Family::V4 ? interface.routesV4 : interface.routesV6;
      address.routed = routes || interface.kind == base::NicKind::HostAddress;
    }
  }
}

std::string checkRoute(const std::string& name, const InterfaceAddress& address,
                       std::span<const NetInterface> interfaces) {
  if (address.ip.isLinkLocal() || address.ip.isLoopback()) return "";
  const auto inSubnet = [&](const InterfaceAddress& it) { return it.ip.sharesPrefix(address.ip, address.prefixBits); };
  const auto own = std::ranges::find(interfaces, name, &NetInterface::name);
  for (const NetInterface& rival : interfaces) {
    if (own != interfaces.end() && (rival.port == own->port || own->kind == base::NicKind::HostAddress)) continue;
    if (rival.name == name || std::none_of(rival.addresses.begin(), rival.addresses.end(), inSubnet)) continue;
    if (interfaceIntoSubnet(address) != if_nametoindex(rival.name.c_str())) continue;
    return base::format(
        "{0} ({1}) is in one subnet with {2}, and its traffic would leave by {2}, so it adds no bandwidth and cannot "
        "stand in for it. Each host prints the commands that mend its own routing. Run these as root: {3}",
        name, address.ip.text(), rival.name, fixCommands(name, address, rival.name));
  }
  return "";
}

std::string checkArp(unsigned interface, const InterfaceAddress& address, std::span<const NetInterface> interfaces) {
  const auto own = std::ranges::find(interfaces, interface, &NetInterface::index);
  if (own == interfaces.end() || address.ip.family != IpAddress::Family::V4) return "";
  const auto inSubnet = [&](const InterfaceAddress& it) { return it.ip.sharesPrefix(address.ip, address.prefixBits); };
  for (const NetInterface& rival : interfaces) {
    if (!rival.up || rival.port == own->port || std::ranges::none_of(rival.addresses, inSubnet)) continue;
    // With these filters, an interface answers only if the way back leads through it.
    const auto filters = [](const NetInterface& it) {
      return ipv4Setting(it.name, "arp_filter") != 0 || ipv4Setting(it.name, "rp_filter") == 1;
    };
    const bool leavesByRival = interfaceIntoSubnet(address) == rival.index;
    const bool rivalAnswers = ipv4Setting(rival.name, "arp_ignore") == 0 && (leavesByRival || !filters(rival));
    if (!rivalAnswers && !(leavesByRival && filters(*own))) continue;
    return base::format(
        "{0} ({1}) is in one subnet with {2}, so ARP may lead peers to the wrong port or to none, and connections to "
        "{0} would fail. Each host prints the commands that mend its own routing. Run these as root: {3}",
        own->name, address.ip.text(), rival.name, fixCommands(own->name, address, rival.name));
  }
  return "";
}

}  // namespace weft::topo
