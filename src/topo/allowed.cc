#include "topo/allowed.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace weft::topo {
namespace {

constexpr std::string_view kSocketIfname = "NCCL_SOCKET_IFNAME";

NicIdentity identityOf(const NetInterface& interface, const InterfaceAddress& address) {
  return {address.label.empty() ? interface.name : address.label, address.ip};
}

// Job scripts exclude these by habit, on hosts that have them and on hosts that do not.
bool isExcludedByHabit(std::string_view name) {
  constexpr std::array<std::string_view, 4> kHabits = {"docker", "veth", "virbr", "br-"};
  return std::ranges::any_of(kHabits, [&](std::string_view habit) { return name.starts_with(habit); });
}

}  // namespace

std::vector<NicIdentity> identitiesOf(const std::vector<NetInterface>& interfaces) {
  std::vector<NicIdentity> all;
  for (const NetInterface& interface : interfaces) {
    if (interface.addresses.empty()) all.push_back({interface.name});
    for (const InterfaceAddress& address : interface.addresses) all.push_back(identityOf(interface, address));
  }
  return all;
}

AllowedAddresses::AllowedAddresses(const std::vector<NetInterface>& interfaces, const NicHints& hints)
    : interfaces_(interfaces), hints_(hints), known_(identitiesOf(interfaces)) {
  if (!hints.nics.empty()) lists_.push_back({"WEFT_NICS", hints.nics, NicFilter(hints.nics, known_)});
  if (!hints.tcpIface.empty()) {
    const std::string name = hints.tcpIface == "loopback" ? "lo" : hints.tcpIface;
    lists_.push_back({"FI_TCP_IFACE", hints.tcpIface, NicFilter("=" + name, known_)});
  }
  // With either of those, NCCL's settings are meant for its own bootstrap.
  if (!lists_.empty()) return;
  if (hints.socketIfname.empty()) {
    followCommId();
  } else if (NicFilter filter(hints.socketIfname, known_); !admitsOnlyExcluded(filter)) {
    lists_.push_back({std::string(kSocketIfname), hints.socketIfname, std::move(filter)});
  }
}

// aws-ofi-nccl ignores NCCL_SOCKET_IFNAME, so its scripts may name an interface there for NCCL's bootstrap and also
// exclude it by OFI_NCCL_EXCLUDE_TCP_IF. If that leaves no interface, NCCL_SOCKET_IFNAME is ignored.
bool AllowedAddresses::admitsOnlyExcluded(const NicFilter& filter) const {
  const auto admitsOne = [&](bool excluded) {
    return std::ranges::any_of(known_, [&](const NicIdentity& nic) {
      return nic.ip.family != base::IpAddress::Family::None && filter.admits(nic) &&
             isInExcludeTcpIf(nic.name) == excluded;
    });
  };
  return admitsOne(true) && !admitsOne(false);
}

// As in NCCL, the subnet counts only on a host that is in it and has no interface named ib*.
void AllowedAddresses::followCommId() {
  std::vector<std::string> addresses;
  for (const NetInterface& interface : interfaces_) {
    for (const InterfaceAddress& address : interface.addresses) {
      if (!interface.up || !interface.carrier || !admits(interface, address)) continue;
      if (interface.name.starts_with("ib")) return;
      if (address.ip.sharesPrefix(hints_.commId, address.prefixBits)) addresses.push_back(address.ip.text());
    }
  }
  if (!addresses.empty()) lists_.push_back({"NCCL_COMM_ID", hints_.commId.text(), NicFilter(base::join(addresses))});
}

bool AllowedAddresses::isInExcludeTcpIf(const std::string& label) const {
  return std::ranges::any_of(base::split(hints_.excluded, ','), [&](std::string_view name) {
    return name == label || name == label.substr(0, label.find(':'));
  });
}

bool AllowedAddresses::listsAdmit(const NicIdentity& nic) const {
  return !isInExcludeTcpIf(nic.name) &&
         std::ranges::all_of(lists_, [&](const List& list) { return list.filter.admits(nic); });
}

bool AllowedAddresses::admits(const NetInterface& interface, const InterfaceAddress& address) const {
  const base::IpAddress::Family family = hints_.ipv4Only ? base::IpAddress::Family::V4 : hints_.family;
  if (family != base::IpAddress::Family::None && address.ip.family != family) return false;
  // The kernel gives each interface such an address, which must not bring back one whose subnet is excluded.
  const bool isAutomatic = address.ip.isLinkLocal() && address.ip.family == base::IpAddress::Family::V6;
  return listsAdmit(identityOf(interface, address)) && (!isAutomatic || areNamed() || !excludes(interface));
}

// Its best addresses decide: link-local ones count only where there are no others.
bool AllowedAddresses::excludes(const NetInterface& interface) const {
  const auto& addresses = interface.addresses;
  if (addresses.empty()) return !listsAdmit({interface.name});
  const auto rank = [](const InterfaceAddress& it) {
    return it.ip.isLinkLocal() && it.ip.family == base::IpAddress::Family::V6;
  };
  const bool best = std::ranges::all_of(addresses, rank);
  return std::ranges::none_of(
      addresses, [&](const InterfaceAddress& it) { return rank(it) == best && listsAdmit(identityOf(interface, it)); });
}

std::string AllowedAddresses::whatExcludes(const NetInterface& interface) const {
  if (!excludes(interface)) return "";
  const std::vector<NicIdentity> own = identitiesOf({interface});
  const auto list = std::ranges::find_if(lists_, [&](const List& it) {
    return std::ranges::any_of(own, [&](const NicIdentity& nic) { return !it.filter.admits(nic); });
  });
  return base::printable(list != lists_.end() ? list->variable + "=" + list->value
                                              : "OFI_NCCL_EXCLUDE_TCP_IF=" + hints_.excluded);
}

bool AllowedAddresses::areNamed() const {
  return std::ranges::any_of(lists_, [](const List& list) { return list.filter.isAllowList(); });
}

std::string AllowedAddresses::explainNone() const {
  using Family = base::IpAddress::Family;
  std::string address = "an IP address";
  if (hints_.ipv4Only) {
    address = "an IPv4 address (OFI_NCCL_USE_IPV6_TCP)";
  } else if (hints_.family != Family::None) {
    address = base::format("an {} address (NCCL_SOCKET_FAMILY)", hints_.family == Family::V4 ? "IPv4" : "IPv6");
  }
  if (!hints_.excluded.empty()) address += base::format(" and is not in OFI_NCCL_EXCLUDE_TCP_IF={}", hints_.excluded);
  if (lists_.empty()) {
    return base::format("no interface is up with {}; this host has {}. Bring one up and give it an address", address,
                        describe(interfaces_));
  }
  std::vector<std::string> settings;
  settings.reserve(lists_.size());
  for (const List& list : lists_) settings.push_back(list.variable + "=" + list.value);
  return base::format("{} matches no interface that is up with {}; this host has {}. Change or unset {}",
                      base::join(settings, " together with "), address, describe(interfaces_), lists_.front().variable);
}

std::vector<std::string> AllowedAddresses::warnings() const {
  std::vector<std::string> all;
  for (const List& list : lists_) {
    std::vector<std::string> entries;
    for (const auto& [text, excludes] : list.filter.unmatched(known_)) {
      if (!excludes || list.variable != kSocketIfname || !isExcludedByHabit(text)) entries.push_back(text);
    }
    if (entries.empty()) continue;
    all.push_back(base::format("in {}={}, nothing matches {}; this host has {}. Check the spelling", list.variable,
                               list.value, base::join(entries, " or "), describe(interfaces_)));
  }
  return all;
}

}  // namespace weft::topo
