#include "topo/interfaces.h"

// The C library's headers must come before the kernel's.
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>

#include "base/socket_address.h"
#include "base/text.h"
#include "topo/kinds.h"
#include "topo/netlink.h"
#include "topo/pci.h"
#include "topo/routes.h"

namespace weft::topo {
namespace {

// Asks drivers about their interfaces by ioctl. sysfs would describe the network namespace that mounted it, not ours.
class DriverQuery {
 public:
  DriverQuery() = default;
  DriverQuery(const DriverQuery&) = delete;
  DriverQuery& operator=(const DriverQuery&) = delete;
  ~DriverQuery() {
    if (socket_ >= 0) close(socket_);
  }

  [[nodiscard]] uint32_t speedMbps(const std::string& name) const {
    ethtool_cmd settings{};
    settings.cmd = ETHTOOL_GSET;
    if (!ask(name, SIOCETHTOOL, &settings)) return 0;
    const uint32_t speed = uint32_t{settings.speed_hi} << 16 | settings.speed;
    const bool unknown = speed == static_cast<uint32_t>(SPEED_UNKNOWN) || speed == static_cast<uint16_t>(SPEED_UNKNOWN);
    return unknown ? 0 : speed;
  }

  void identify(NetInterface& interface) const {
    ethtool_drvinfo identity{};
    identity.cmd = ETHTOOL_GDRVINFO;
    if (!ask(interface.name, SIOCETHTOOL, &identity)) return;
    const std::string bus(identity.bus_info, strnlen(identity.bus_info, sizeof identity.bus_info));
    if (isPciAddress(bus)) interface.pciAddress = bus;
  }

 private:
  bool ask(const std::string& name, unsigned long command, void* data) const {
    ifreq request{};
    name.copy(request.ifr_name, sizeof request.ifr_name - 1);
    request.ifr_data = static_cast<char*>(data);
    return ioctl(socket_, command, &request) >= 0;
  }

  int socket_ = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
};

NetInterface& findOrAdd(std::vector<NetInterface>& interfaces, std::string_view label) {
  const std::string_view name = label.substr(0, label.find(':'));  // "eth0:1" labels an address of eth0
  const auto found = std::find_if(interfaces.begin(), interfaces.end(), [&](auto& it) { return it.name == name; });
  if (found != interfaces.end()) return *found;
  interfaces.emplace_back().name = name;
  return interfaces.back();
}

void addEntry(const ifaddrs& entry, NetInterface& interface) {
  interface.up = (entry.ifa_flags & IFF_UP) != 0;
  // IFF_RUNNING lags behind the carrier by up to a second, and some sandboxes report nothing else.
  interface.carrier = (entry.ifa_flags & IFF_LOWER_UP) != 0 || (entry.ifa_flags & IFF_RUNNING) != 0;
  interface.loopback = (entry.ifa_flags & IFF_LOOPBACK) != 0;
  interface.pointToPoint = (entry.ifa_flags & IFF_POINTOPOINT) != 0;
  interface.isMember = (entry.ifa_flags & IFF_SLAVE) != 0;

  const auto address = base::SocketAddress::read(entry.ifa_addr, sizeof(sockaddr_in6));
  if (!address) return;
  const auto mask = base::SocketAddress::read(entry.ifa_netmask, address->size());
  int prefixBits = 0;
  for (const uint8_t byte : mask ? mask->ip().bytes : base::IpAddress().bytes) prefixBits += std::popcount(byte);
  interface.addresses.push_back(
      {address->ip(), static_cast<uint8_t>(prefixBits), entry.ifa_name != interface.name ? entry.ifa_name : ""});
}

void askDrivers(std::vector<NetInterface>& interfaces) {
  const DriverQuery query;
  for (NetInterface& interface : interfaces) {
    if (!interface.up) continue;
    interface.speedMbps = query.speedMbps(interface.name);
    query.identify(interface);
  }
}

// Where the kernel cannot be asked, every interface passes for hardware.
void readTypes(std::vector<NetInterface>& interfaces) {
  using netlink::Bytes;
  static_cast<void>(netlink::Request(RTM_GETLINK, ifinfomsg{}).dump([&](Bytes link) {
    const Bytes attributes = netlink::after(link, sizeof(ifinfomsg));
    const auto value = [&](uint16_t type) { return netlink::findAttribute(attributes, type).value_or(Bytes()); };
    const auto found = std::ranges::find(interfaces, netlink::readText(value(IFLA_IFNAME)), &NetInterface::name);
    if (found == interfaces.end()) return;
    found->index = static_cast<unsigned>(netlink::read<ifinfomsg>(link).ifi_index);
    found->type = netlink::readText(netlink::findAttribute(value(IFLA_LINKINFO), IFLA_INFO_KIND).value_or(Bytes()));
    found->mtu = netlink::read<uint32_t>(value(IFLA_MTU));
    found->master = netlink::read<uint32_t>(value(IFLA_MASTER));
    found->lower = netlink::read<uint32_t>(value(IFLA_LINK));
    if (const Bytes id = value(IFLA_LINK_NETNSID); !id.empty()) found->lowerNamespace = netlink::read<int32_t>(id);
  }));
}

void markTransient(std::vector<NetInterface>& interfaces) {
  static_cast<void>(netlink::Request(RTM_GETADDR, ifaddrmsg{AF_INET6, 0, 0, 0, 0}).dump([&](netlink::Bytes entry) {
    const auto header = netlink::read<ifaddrmsg>(entry);
    const auto bytes = netlink::findAttribute(netlink::after(entry, sizeof header), IFA_ADDRESS);
    const auto owner = std::ranges::find(interfaces, header.ifa_index, &NetInterface::index);
    if (!bytes || owner == interfaces.end()) return;
    const base::IpAddress ip{base::IpAddress::Family::V6, netlink::read<decltype(base::IpAddress::bytes)>(*bytes)};
    const auto address = std::ranges::find(owner->addresses, ip, &InterfaceAddress::ip);
    if (address == owner->addresses.end()) return;
    address->transient = (header.ifa_flags & (IFA_F_TENTATIVE | IFA_F_TEMPORARY | IFA_F_DEPRECATED)) != 0;
  }));
}

std::string describeOne(const NetInterface& interface) {
  std::vector<std::string> facts;
  facts.reserve(interface.addresses.size());
  for (const InterfaceAddress& address : interface.addresses) {
    facts.push_back(address.ip.text() + (address.label.empty() ? "" : " as " + address.label));
  }
  if (interface.addresses.empty()) facts.emplace_back("no address");
  if (!interface.up) facts.emplace_back("down");
  if (interface.up && !interface.carrier) facts.emplace_back("no carrier");
  if (interface.isMember) facts.emplace_back("part of a bridge or bond");
  return base::format("{} ({})", interface.name, base::join(facts));
}

}  // namespace

Result<std::vector<NetInterface>> readInterfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    return failure(Status::SystemError, "cannot list the network interfaces: " + base::explainErrno(errno));
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

  std::vector<NetInterface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    addEntry(*entry, findOrAdd(interfaces, entry->ifa_name));
  }
  askDrivers(interfaces);
  readTypes(interfaces);
  markTransient(interfaces);
  classify(interfaces);
  markRouted(interfaces);
  return interfaces;
}

std::string describe(const std::vector<NetInterface>& interfaces) {
  constexpr size_t kMostListed = 12;  // NCCL cuts a log line at 1 KiB
  std::vector<const NetInterface*> listed;
  listed.reserve(interfaces.size());
  for (const NetInterface& interface : interfaces) listed.push_back(&interface);
  std::stable_partition(listed.begin(), listed.end(), [](auto* it) { return it->up && !it->isMember; });

  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(listed.size(), kMostListed); ++i) parts.push_back(describeOne(*listed[i]));
  if (listed.size() > kMostListed) parts.push_back(base::format("and {} more", listed.size() - kMostListed));
  return parts.empty() ? "none" : base::join(parts);
}

}  // namespace weft::topo
