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
enum class Kind : uint8_t { Ordinary, Container, LinkLocal, Loopback, Member };

struct Candidate {
  const NetInterface* interface;
  InterfaceAddress address;
  Kind kind;

  [[nodiscard]] uint32_t speedMbps() const {
    return interface->speedMbps != 0 ? interface->speedMbps : kAssumedSpeedMbps;
  }
  // Without carrier, a NIC cannot tell how fast it will be.
  [[nodiscard]] bool speedIsUnknown() const { return !interface->carrier && interface->speedMbps == 0; }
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
  if (interface.isMember) return Kind::Member;
  if (interface.loopback) return Kind::Loopback;
  if (ip.isLinkLocal()) return Kind::LinkLocal;
  return std::any_of(kContainerPrefixes.begin(), kContainerPrefixes.end(), beginsName) ? Kind::Container
                                                                                       : Kind::Ordinary;
}

// Drops all but the fastest, and returns their speed. A NIC without carrier never causes another to be dropped.
uint32_t keepFastest(std::vector<Candidate>& candidates) {
  const bool anyCarrier =
      std::any_of(candidates.begin(), candidates.end(), [](auto& it) { return it.interface->carrier; });
  uint32_t fastest = 0;
  for (const Candidate& it : candidates) {
    if (it.interface->carrier || !anyCarrier) fastest = std::max(fastest, it.speedMbps());
  }
  std::erase_if(candidates, [&](const Candidate& it) { return it.speedMbps() < fastest && !it.speedIsUnknown(); });
  return fastest;
}

std::string explainNoInterface(const std::vector<NetInterface>& interfaces, const NicHints& hints) {
  std::string address = "an IP address";
  if (hints.ipv4Only) {
    address = "an IPv4 address (OFI_NCCL_USE_IPV6_TCP)";
  } else if (hints.family != Family::None) {
    address = base::format("an {} address (NCCL_SOCKET_FAMILY)", hints.family == Family::V4 ? "IPv4" : "IPv6");
  }
  if (!hints.excluded.empty()) address += base::format(" and is not in OFI_NCCL_EXCLUDE_TCP_IF={}", hints.excluded);
  const std::string& list = hints.interfaceList();
  if (list.empty()) {
    return base::format("no interface is up with {}; this host has {}. Bring one up and give it an address", address,
                        describe(interfaces));
  }
  return base::format("{0}={1} matches no interface that is up with {2}; this host has {3}. Change or unset {0}",
                      hints.nics.empty() ? "NCCL_SOCKET_IFNAME" : "WEFT_NICS", list, address, describe(interfaces));
}

bool isExcluded(const NetInterface& interface, const NicHints& hints) {
  const std::vector<std::string_view> names = base::split(hints.excluded, ',');
  return std::find(names.begin(), names.end(), interface.name) != names.end();
}

// aws-ofi-nccl ignores NCCL_SOCKET_IFNAME, so its scripts may name an interface there for NCCL's bootstrap and also
// exclude it by OFI_NCCL_EXCLUDE_TCP_IF. If that leaves no interface, NCCL_SOCKET_IFNAME is ignored.
NameFilter filterFor(const std::vector<NetInterface>& interfaces, const NicHints& hints) {
  const NameFilter filter(hints.interfaceList());
  const auto admitsOne = [&](bool excluded) {
    return std::any_of(interfaces.begin(), interfaces.end(), [&](const NetInterface& interface) {
      return !interface.addresses.empty() && filter.admits(interface.name) && isExcluded(interface, hints) == excluded;
    });
  };
  return hints.nics.empty() && admitsOne(true) && !admitsOne(false) ? NameFilter("") : filter;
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
                                                      const NicHints& hints) {
  const NameFilter filter = filterFor(interfaces, hints);
  std::vector<Candidate> candidates;
  Kind best = Kind::Member;
  for (const NetInterface& interface : interfaces) {
    const auto address = bestAddress(interface, hints.ipv4Only ? Family::V4 : hints.family);
    if (!interface.up || !address || !filter.admits(interface.name) || isExcluded(interface, hints)) continue;
    candidates.push_back({&interface, *address, kindOf(interface, address->ip)});
    best = std::min(best, candidates.back().kind);
  }

  const Kind worstUsed = filter.isAllowList() ? std::max(best, Kind::Loopback) : std::min(best, Kind::Loopback);
  std::erase_if(candidates, [&](const Candidate& it) { return it.kind > worstUsed; });
  if (candidates.empty()) return failure(Status::SystemError, explainNoInterface(interfaces, hints));
  const uint32_t speedIfUnknown = filter.isAllowList() ? kAssumedSpeedMbps : keepFastest(candidates);

  std::vector<ChosenInterface> chosen;
  chosen.reserve(candidates.size());
  for (const Candidate& it : candidates) {
    chosen.push_back({it.interface->name, it.address, it.speedIsUnknown() ? speedIfUnknown : it.speedMbps(),
                      it.interface->pciAddress});
  }
  return chosen;
}

}  // namespace weft::topo
