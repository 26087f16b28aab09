#include "topo/routes.h"

// The C library's headers must come before the kernel's.
#include <net/if.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "base/text.h"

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

// The kernel reads only as much of an address as its family has.
struct RouteRequest {
  nlmsghdr header;
  rtmsg route;
  rtattr sourceTag;
  std::array<uint8_t, 16> source;
  rtattr targetTag;
  std::array<uint8_t, 16> target;
};

struct RouteReply {
  nlmsghdr header;
  rtmsg route;
  std::array<std::byte, 1024> attributes;
};

// The index of the outgoing interface, as `ip route get` finds it. Empty unless the target is on another host.
std::optional<unsigned> interfaceTowards(const IpAddress& source, const IpAddress& target) {
  constexpr auto kAttributeBytes = static_cast<uint16_t>(sizeof(rtattr) + sizeof source.bytes);
  RouteRequest question{{sizeof(RouteRequest), RTM_GETROUTE, NLM_F_REQUEST, 0, 0},
                        {},
                        {kAttributeBytes, RTA_SRC},
                        source.bytes,
                        {kAttributeBytes, RTA_DST},
                        target.bytes};
  question.route.rtm_family = source.family == IpAddress::Family::V4 ? AF_INET : AF_INET6;
  question.route.rtm_src_len = question.route.rtm_dst_len = static_cast<uint8_t>(bitsIn(source));

  const int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
  if (kernel < 0) return std::nullopt;
  RouteReply answer{};
  const bool answered =
      send(kernel, &question, sizeof question, 0) > 0 && recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) > 0;
  close(kernel);
  if (!answered || answer.header.nlmsg_type != RTM_NEWROUTE || answer.route.rtm_type != RTN_UNICAST)
    return std::nullopt;

  struct {
    rtattr tag;
    uint32_t value;
  } attribute{};
  for (size_t at = 0; at + sizeof attribute <= answer.attributes.size(); at += (attribute.tag.rta_len + 3U) & ~3U) {
    std::memcpy(&attribute, &answer.attributes[at], sizeof attribute);
    if (attribute.tag.rta_len == 0) break;
    if (attribute.tag.rta_type == RTA_OIF) return attribute.value;
  }
  return std::nullopt;
}

std::optional<unsigned> interfaceIntoSubnet(const InterfaceAddress& address) {
  for (unsigned bit = address.prefixBits; bit < bitsIn(address.ip); ++bit) {
    IpAddress neighbour = address.ip;
    flipBit(neighbour, bit);
    if (const std::optional<unsigned> exit = interfaceTowards(address.ip, neighbour)) return exit;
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

}  // namespace

std::string checkRoute(const std::string& name, const InterfaceAddress& address,
                       std::span<const NetInterface> interfaces) {
  if (address.ip.isLinkLocal() || address.ip.isLoopback()) return "";
  const auto inSubnet = [&](const InterfaceAddress& it) { return it.ip.sharesPrefix(address.ip, address.prefixBits); };
  for (const NetInterface& rival : interfaces) {
    if (rival.name == name || std::none_of(rival.addresses.begin(), rival.addresses.end(), inSubnet)) continue;
    if (interfaceIntoSubnet(address) != if_nametoindex(rival.name.c_str())) continue;
    return base::format(
        "{0} ({1}) is in one subnet with {2}, and its traffic would leave by {2}, so it adds no bandwidth and cannot "
        "stand in for it. Each host prints the commands that mend its own routing. Run these as root: {3}",
        name, address.ip.text(), rival.name, fixCommands(name, address, rival.name));
  }
  return "";
}

}  // namespace weft::topo
