#include "topo/selection.h"

#include <algorithm>
#include <tuple>

namespace weft::topo {
namespace {

using base::NicKind;

constexpr long kMostAddressesPerPort = 4;

// Best first. A host's devices are made of the best grade that it has.
enum class Grade : uint8_t { Ordinary, HostAddress, Virtual, LinkLocal, Tunnel, LastResort, Loopback, Member };

struct Candidate {
  const NetInterface* interface;
  InterfaceAddress address;
  uint32_t speedMbps;
  Grade grade = Grade::Ordinary;
  bool standby = true;

  [[nodiscard]] const std::string& port() const { return interface->port.empty() ? interface->name : interface->port; }
  [[nodiscard]] bool isV6() const { return address.ip.family == base::IpAddress::Family::V6; }
  // Without carrier, a NIC cannot tell how fast it will be.
  [[nodiscard]] bool speedIsUnknown() const { return !interface->carrier && interface->speedMbps == 0; }
};
using Candidates = std::vector<Candidate>;

uint32_t speedOf(const NetInterface& interface) {
  return interface.speedMbps != 0 ? interface.speedMbps : kAssumedSpeedMbps;
}

Grade gradeOf(const NetInterface& interface, const base::IpAddress& ip) {
  if (interface.isMember) return Grade::Member;
  if (ip.isLoopback()) return Grade::Loopback;
  if (interface.kind == NicKind::Tunnel) return Grade::Tunnel;
  if (interface.kind == NicKind::LastResort) return Grade::LastResort;
  if (interface.kind == NicKind::HostAddress) return ip.isLinkLocal() ? Grade::LastResort : Grade::HostAddress;
  if (ip.isLinkLocal()) return Grade::LinkLocal;
  return interface.kind == NicKind::Virtual ? Grade::Virtual : Grade::Ordinary;
}

// The speed of the fastest port that has routes but only link-local addresses, as with unnumbered BGP. Zero if none.
uint32_t unnumberedSpeed(const std::vector<NetInterface>& interfaces, const AllowedAddresses& allowed) {
  uint32_t fastest = 0;
  for (const NetInterface& it : interfaces) {
    const bool isUnnumbered = std::ranges::all_of(it.addresses, [](auto& address) { return address.ip.isLinkLocal(); });
    const bool isUplink = it.kind == NicKind::Physical && it.carrier && (it.routesV4 || it.routesV6);
    if (isUnnumbered && isUplink && (allowed.areNamed() || !allowed.excludes(it))) {
      fastest = std::max(fastest, speedOf(it));
    }
  }
  return fastest;
}

// The kernel gives one to every interface, even to a veth that ends in this very namespace.
bool isUselessLinkLocal(const NetInterface& interface, const InterfaceAddress& address) {
  const bool endsHere = interface.type == "veth" && !interface.lowerNamespace;
  return address.ip.isLinkLocal() && address.ip.family == base::IpAddress::Family::V6 &&
         (endsHere || address.transient);
}

// In the kernel's order of interfaces, and with each interface's best address first.
Candidates listCandidates(const std::vector<NetInterface>& interfaces, const AllowedAddresses& allowed) {
  const uint32_t unnumbered = unnumberedSpeed(interfaces, allowed);
  Candidates candidates;
  for (const NetInterface& interface : interfaces) {
    for (const InterfaceAddress& address : interface.addresses) {
      if (!interface.up || !allowed.admits(interface, address)) continue;
      if (!allowed.areNamed() && isUselessLinkLocal(interface, address)) continue;
      Candidate it{&interface, address, speedOf(interface), gradeOf(interface, address.ip)};
      if (it.grade == Grade::HostAddress && unnumbered != 0) it = {&interface, address, unnumbered, Grade::Ordinary};
      candidates.push_back(it);
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& it) {
    return std::tuple(it.interface, it.grade, it.address.ip.isLinkLocal(), it.isV6(), it.address.transient);
  });
  return candidates;
}

// A NIC without carrier never causes another to be left out.
uint32_t fastestOf(const Candidates& candidates, Grade grade) {
  const auto hasCarrier = [&](const Candidate& it) { return it.grade == grade && it.interface->carrier; };
  const bool anyCarrier = std::ranges::any_of(candidates, hasCarrier);
  uint32_t fastest = 0;
  for (const Candidate& it : candidates) {
    if (it.grade == grade && (it.interface->carrier || !anyCarrier)) fastest = std::max(fastest, it.speedMbps);
  }
  return fastest;
}

// Someone has set up a port that has an address in 169.254/16, so it counts in full where it is the fastest.
void promoteFastLinkLocal(Candidates& candidates) {
  const uint32_t toBeat = fastestOf(candidates, Grade::Ordinary);
  for (Candidate& it : candidates) {
    const bool isFastPort = it.interface->kind == NicKind::Physical && it.interface->speedMbps > toBeat;
    if (it.grade == Grade::LinkLocal && !it.isV6() && isFastPort && toBeat != 0) it.grade = Grade::Ordinary;
  }
}

void markMembers(Candidates& candidates, Grade best, bool named) {
  const uint32_t fastest = named ? kAssumedSpeedMbps : fastestOf(candidates, best);
  // A port's address may be on a VLAN or a macvlan that comes after it, so the grades take turns.
  for (auto grade = static_cast<int>(best); grade <= static_cast<int>(Grade::Member); ++grade) {
    for (Candidate& it : candidates) {
      const bool fits = named ? it.grade <= std::max(best, Grade::Loopback)
                              : it.grade == best && (it.speedMbps >= fastest || it.speedIsUnknown());
      const auto hasThePort = [&](const Candidate& other) { return !other.standby && other.port() == it.port(); };
      if (static_cast<int>(it.grade) != grade || !fits || std::ranges::any_of(candidates, hasThePort)) continue;
      it.standby = false;
      if (it.speedIsUnknown()) it.speedMbps = fastest;
    }
  }
}

// Whether an address can reach a peer that those before it cannot.
bool addsAWay(const Candidate& it, const Candidates& before) {
  const bool isLinkLocal = it.address.ip.isLinkLocal();
  if (it.grade >= Grade::LastResort || (isLinkLocal && (it.grade == Grade::Tunnel || !it.interface->carrier))) {
    return false;
  }
  const auto onPort = [&](const Candidate& other) { return other.port() == it.port(); };
  const auto covers = [&](const Candidate& other) {
    const bool sameSubnet = other.address.ip.sharesPrefix(it.address.ip, other.address.prefixBits);
    return onPort(other) && (sameSubnet || (isLinkLocal && it.isV6() && !other.address.ip.isLinkLocal()));
  };
  return std::ranges::none_of(before, covers) && std::ranges::count_if(before, onPort) < kMostAddressesPerPort;
}

// A tunnel may leave by any port, and a VLAN or a macvlan leaves by its parent.
bool mayUseExcludedPort(const Candidate& it, const std::vector<NetInterface>& interfaces,
                        const AllowedAddresses& allowed) {
  return std::ranges::any_of(interfaces, [&](const NetInterface& other) {
    const bool isBelow = it.grade == Grade::Tunnel ? other.kind == NicKind::Physical && !other.addresses.empty()
                                                   : other.name == it.port();
    return isBelow && other.up && allowed.excludes(other);
  });
}

NicKind kindOf(const Candidate& it, const std::vector<NetInterface>& interfaces, const AllowedAddresses& allowed) {
  if (it.interface->kind == NicKind::HostAddress) return NicKind::HostAddress;
  if (allowed.areNamed()) return NicKind::Physical;
  return it.standby && mayUseExcludedPort(it, interfaces, allowed) ? NicKind::LastResort : it.interface->kind;
}

}  // namespace

Result<std::vector<ChosenInterface>> chooseInterfaces(const std::vector<NetInterface>& interfaces,
                                                      const NicHints& hints) {
  const AllowedAddresses allowed(interfaces, hints);
  Candidates candidates = listCandidates(interfaces, allowed);
  promoteFastLinkLocal(candidates);
  Grade best = Grade::Member;
  for (const Candidate& it : candidates) best = std::min(best, it.grade);
  if (candidates.empty() || (best == Grade::Member && !allowed.areNamed())) {
    return failure(Status::SystemError, allowed.explainNone());
  }
  markMembers(candidates, best, allowed.areNamed());
  std::ranges::stable_sort(candidates, {}, [](const Candidate& it) {
    return it.standby ? std::tuple(true, it.grade, ~it.speedMbps) : std::tuple(false, Grade::Ordinary, 0U);
  });

  Candidates kept;
  std::vector<ChosenInterface> chosen;
  for (const Candidate& it : candidates) {
    if (it.standby && !addsAWay(it, kept)) continue;
    kept.push_back(it);
    const auto firstOnPort = std::ranges::find(kept, it.port(), &Candidate::port) - kept.begin();
    chosen.push_back({it.interface->name, it.address, it.speedMbps, it.interface->pciAddress,
                      kindOf(it, interfaces, allowed), static_cast<uint8_t>(firstOnPort + 1), it.standby});
  }
  return chosen;
}

}  // namespace weft::topo
