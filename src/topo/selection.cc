#include "topo/selection.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.h"

namespace weft::topo {
namespace {

using Family = base::IpAddress::Family;

// What container runtimes, hypervisors and cluster overlays call their interfaces.
constexpr std::array<std::string_view, 15> kContainerPrefixes = {
    "docker", "br-",     "virbr", "cni",  "podman",     "lxcbr", "lxdbr",       "flannel",
    "cali",   "cilium_", "weave", "tunl", "vxlan.cali", "kube-", "nodelocaldns"};

// Best first. A kind is used only if there is none better.
enum class Kind : uint8_t { Ordinary, Container, LinkLocal, Loopback, MemberPort };

struct Candidate {
  const NetInterface* interface;
  InterfaceAddress address;
  Kind kind;

  [[nodiscard]] uint32_t speedMbps() const {
    return interface->speedMbps != 0 ? interface->speedMbps : kAssumedSpeedMbps;
  }
  // Without carrier, a NIC cannot tell how fast it will be.
  [[nodiscard]] bool speedIsOpen() const { return !interface->carrier && interface->speedMbps == 0; }
};

std::optional<InterfaceAddress> bestAddress(const NetInterface& interface, Family family) {
  const auto drawbacks = [](const base::IpAddress& ip) { return std::pair(ip.isLinkLocal(), ip.family != Family::V4); };
  std::optional<InterfaceAddress> best;
  for (const InterfaceAddress& address : interface.addresses) {
    if (family != Family::None && address.ip.family != family) continue;
    if (!best || drawbacks(address.ip) < drawbacks(best->ip)) best = address;
  }
  return best;
}

Kind kindOf(const NetInterface& interface, const base::IpAddress& ip) {
  const auto beginsName = [&](std::string_view prefix) { return interface.name.starts_with(prefix); };
  if (interface.memberPort) return Kind::MemberPort;
  if (interface.loopback) return Kind::Loopback;
  if (ip.isLinkLocal()) return Kind::LinkLocal;
  return std::any_of(kContainerPrefixes.begin(), kContainerPrefixes.end(), beginsName) ? Kind::Container
                                                                                       : Kind::Ordinary;
}

// Drops the slower ones, and returns the speed to beat. Only a NIC with carrier may push out another.
uint32_t keepFastest(std::vector<Candidate>& candidates) {
  const bool anyCarrier =
      std::any_of(candidates.begin(), candidates.end(), [](auto& it) { return it.interface->carrier; });
  uint32_t fastest = 0;
  for (const Candidate& it : candidates) {
    if (it.interface->carrier || !anyCarrier) fastest = std::max(fastest, it.speedMbps());
  }
  std::erase_if(candidates, [&](const Candidate& it) { return it.speedMbps() < fastest && !it.speedIsOpen(); });
  return fastest;
}

std::string explainNoInterface(const std::vector<NetInterface>& interfaces, const NicWishes& wishes) {
  std::string address = "an IP address";
  if (wishes.ipv4Only) {
    address = "an IPv4 address (OFI_NCCL_USE_IPV6_TCP)";
  } else if (wishes.family != Family::None) {
    address = base::format("an {} address (NCCL_SOCKET_FAMILY)", wishes.family == Family::V4 ? "IPv4" : "IPv6");
  }
  if (!wishes.excluded.empty()) address += base::format(" and is not in OFI_NCCL_EXCLUDE_TCP_IF={}", wishes.excluded);
  const std::string& list = wishes.interfaceList();
  if (list.empty()) {
    return base::format("no interface is up with {}; this host has {}. Bring one up and give it an address", address,
                        describe(interfaces));
  }
  return base::format("{0}={1} matches no interface that is up with {2}; this host has {3}. Change or unset {0}",
                      wishes.nics.empty() ? "NCCL_SOCKET_IFNAME" : "WEFT_NICS", list, address, describe(interfaces));
}

bool isExcluded(const NetInterface& interface, const NicWishes& wishes) {
  const std::vector<std::string_view> names = base::split(wishes.excluded, ',');
  return std::find(names.begin(), names.end(), interface.name) != names.end();
}

// Scripts for aws-ofi-nccl, which ignores NCCL_SOCKET_IFNAME, may keep the data off the very interfaces that it names.
NameFilter filterFor(const std::vector<NetInterface>& interfaces, const NicWishes& wishes) {
  const NameFilter filter(wishes.interfaceList());
  const auto admitsOne = [&](bool excluded) {
    return std::any_of(interfaces.begin(), interfaces.end(), [&](const NetInterface& interface) {
      return !interface.addresses.empty() && filter.admits(interface.name) && isExcluded(interface, wishes) == excluded;
    });
  };
  return wishes.nics.empty() && admitsOne(true) && !admitsOne(false) ? NameFilter("") : filter;
}

}  // namespace

NameFilter::NameFilter(std::string_view list) {
  list = base::trim(list);
  excludes_ = list.starts_with('^');
  if (excludes_) list.remove_prefix(1);
  exact_ = list.starts_with('=');
  if (exact_) list.remove_prefix(1);
  for (const std::string_view item : base::split(list, ',')) {
    const std::string_view name = item.substr(0, item.find(':'));
    if (!name.empty()) names_.emplace_back(name);
  }
}

bool NameFilter::admits(std::string_view name) const {
  const auto matches = [&](const std::string& listed) { return exact_ ? name == listed : name.starts_with(listed); };
  return names_.empty() || std::any_of(names_.begin(), names_.end(), matches) != excludes_;
}

Result<std::vector<ChosenInterface>> chooseInterfaces(const std::vector<NetInterface>& interfaces,
                                                      const NicWishes& wishes) {
  const NameFilter filter = filterFor(interfaces, wishes);
  std::vector<Candidate> candidates;
  Kind best = Kind::MemberPort;
  for (const NetInterface& interface : interfaces) {
    const auto address = bestAddress(interface, wishes.ipv4Only ? Family::V4 : wishes.family);
    if (!interface.up || !address || !filter.admits(interface.name) || isExcluded(interface, wishes)) continue;
    candidates.push_back({&interface, *address, kindOf(interface, address->ip)});
    best = std::min(best, candidates.back().kind);
  }

  const Kind worstUsed = filter.namesItsChoice() ? std::max(best, Kind::Loopback) : std::min(best, Kind::Loopback);
  std::erase_if(candidates, [&](const Candidate& it) { return it.kind > worstUsed; });
  if (candidates.empty()) return failure(Status::SystemError, explainNoInterface(interfaces, wishes));
  const uint32_t openSpeed = filter.namesItsChoice() ? kAssumedSpeedMbps : keepFastest(candidates);

  std::vector<ChosenInterface> chosen;
  chosen.reserve(candidates.size());
  for (const Candidate& it : candidates) {
    chosen.push_back({it.interface->name, it.address, it.speedIsOpen() ? openSpeed : it.speedMbps(),
                      it.interface->carrier, it.interface->pciAddress});
  }
  return chosen;
}

}  // namespace weft::topo
