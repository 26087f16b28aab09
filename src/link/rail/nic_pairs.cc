#include "link/rail/nic_pairs.h"

#include <algorithm>
#include <tuple>

namespace weft::link {
namespace {

using base::NicKind;
using fabric::Nic;
using fabric::NicRole;
using fabric::Route;

bool isLinkLocalV6(const base::IpAddress& ip) { return ip.isLinkLocal() && ip.family == base::IpAddress::Family::V6; }

bool areAlike(const base::IpAddress& a, const base::IpAddress& b) {
  return a.family == b.family && a.isLoopback() == b.isLoopback() && a.isLinkLocal() == b.isLinkLocal();
}

bool hasInSubnet(const Nic& nic, const Nic& other) { return nic.ip.sharesPrefix(other.ip, nic.prefixBits); }

// The NICs that one device offers.
class OfferedNics {
 public:
  explicit OfferedNics(std::span<const Nic> nics) : nics_(nics) {
    for (const Nic& nic : nics) {
      if (nic.role == NicRole::Member) fastestMember_ = std::max(fastestMember_, nic.speedMbps);
    }
  }

  [[nodiscard]] size_t size() const { return nics_.size(); }
  const Nic& operator[](size_t nic) const { return nics_[nic]; }

  // Members come first, then neighbours, so the first NIC on a port tells whose the port is.
  [[nodiscard]] size_t firstOnPort(size_t nic) const {
    size_t first = 0;
    while (first != nic && (nics_[nic].port == 0 || nics_[first].port != nics_[nic].port)) ++first;
    return first;
  }
  [[nodiscard]] NicRole roleOfPort(size_t nic) const { return nics_[firstOnPort(nic)].role; }
  [[nodiscard]] bool portHasLinkLocalV6(size_t nic) const {
    return nics_[nic].port != 0 && std::ranges::any_of(nics_, [&](const Nic& it) {
             return it.port == nics_[nic].port && isLinkLocalV6(it.ip);
           });
  }
  // A neighbour's NIC has its own traffic, so it never ranks above ours.
  [[nodiscard]] uint32_t speedMbps(size_t nic) const {
    const uint32_t speed = nics_[nic].speedMbps;
    return roleOfPort(nic) == NicRole::Neighbour ? std::min(speed, fastestMember_) : speed;
  }

 private:
  std::span<const Nic> nics_;
  uint32_t fastestMember_ = 0;
};

class PairJudge {
 public:
  PairJudge(std::span<const Nic> local, std::span<const Nic> remote, const fabric::Domain* routes)
      : local_(local), remote_(remote), routes_(routes) {}

  JudgedPairs judgeAll() {
    findOwnAddresses();
    JudgedPairs pairs{{}, ownAddresses_ != 0 && !isElsewhere_};
    for (size_t near = 0; near < local_.size(); ++near) {
      for (size_t far = 0; far < remote_.size(); ++far) {
        const bool leadsBackHere = isElsewhere_ && (ownAddresses_ & fabric::nicBit(far)) != 0;
        if (areAlike(local_[near].ip, remote_[far].ip) && !leadsBackHere) pairs.all.push_back(judge(near, far));
      }
    }
    return pairs;
  }

 private:
  [[nodiscard]] Route route(size_t near, size_t far) const {
    return routes_ != nullptr ? routes_->routeTo(near, remote_[far].ip) : Route{};
  }

  // Many hosts have the same address on a container bridge, on the link to their BMC, or for anycast.
  void findOwnAddresses() {
    for (size_t far = 0; far < remote_.size(); ++far) {
      size_t near = 0;
      while (near < local_.size() && local_[near].ip.family != remote_[far].ip.family) ++near;
      if (near == local_.size() || isLinkLocalV6(remote_[far].ip)) continue;
      const Route::Kind kind = route(near, far).kind;
      if (kind == Route::Kind::ThisHost) ownAddresses_ |= fabric::nicBit(far);
      isElsewhere_ = isElsewhere_ || kind == Route::Kind::Outward || kind == Route::Kind::None;
    }
  }

  [[nodiscard]] JudgedPair judge(size_t near, size_t far) const {
    JudgedPair pair{static_cast<uint8_t>(near), static_cast<uint8_t>(far)};
    pair.joinsMembers = local_.roleOfPort(near) == NicRole::Member && remote_.roleOfPort(far) == NicRole::Member;
    size_t exit = near;
    pair.reach = findReach(pair, exit);
    pair.localPort = fabric::nicBit(local_.firstOnPort(exit));
    pair.remotePort = fabric::nicBit(remote_.firstOnPort(far));

    const NicKind worse = std::max(local_[exit].kind, remote_[far].kind);
    if (worse == NicKind::LastResort) pair.reach = std::max(pair.reach, Reach::Detour);
    const int neighbours = (local_.roleOfPort(near) == NicRole::Neighbour ? 1 : 0) +
                           (remote_.roleOfPort(far) == NicRole::Neighbour ? 1 : 0);
    pair.rank = {worse == NicKind::HostAddress ? NicKind::Physical : worse,
                 ~std::min(local_.speedMbps(exit), remote_.speedMbps(far)), static_cast<uint8_t>(neighbours),
                 pair.reach == Reach::LinkLocal};
    return pair;
  }

  // `exit` becomes the NIC that carries the traffic of a host's address.
  Reach findReach(JudgedPair& pair, size_t& exit) const {
    const Nic& near = local_[pair.local];
    const Nic& far = remote_[pair.remote];
    if (isLinkLocalV6(near.ip)) return Reach::LinkLocal;
    // Linux sends all of 169.254/16 through one interface, where an IPv6 link-local address names its own.
    if (near.ip.isLinkLocal() && local_.portHasLinkLocalV6(pair.local) && remote_.portHasLinkLocalV6(pair.remote)) {
      return Reach::NoRoute;
    }
    const bool shareSubnet = hasInSubnet(near, far) && hasInSubnet(far, near);
    const Reach hoped = near.ip.isLinkLocal() ? Reach::LinkLocal : shareSubnet ? Reach::Subnet : Reach::Routed;
    // The user has been warned of members that leave by another interface, and told how to mend that.
    if (hoped == Reach::Subnet && pair.joinsMembers) return hoped;
    if ((ownAddresses_ & fabric::nicBit(pair.remote)) != 0) return hoped;
    const auto leadsTo = [](const Nic& from, const Nic& to) { return from.routed || hasInSubnet(from, to); };
    if (!leadsTo(near, far) || !leadsTo(far, near)) return Reach::NoRoute;

    const Route found = route(pair.local, pair.remote);
    if (found.kind == Route::Kind::None) return hoped == Reach::Subnet ? hoped : Reach::NoRoute;  // its link is down
    if (found.kind != Route::Kind::Outward) return hoped;
    if (!found.nic) return Reach::Detour;
    pair.hasKnownRoute = true;
    if (near.kind == NicKind::HostAddress) exit = *found.nic;
    return local_.firstOnPort(*found.nic) == local_.firstOnPort(exit) ? hoped : Reach::Detour;
  }

  OfferedNics local_;
  OfferedNics remote_;
  const fabric::Domain* routes_;
  fabric::NicSet ownAddresses_ = 0;  // the remote NICs whose addresses this host has
  bool isElsewhere_ = false;
};

// The user may have named NICs of unequal speeds. They are striped together all the same.
void rankMembersAlike(std::vector<JudgedPair>& pairs) {
  uint32_t least = UINT32_MAX;
  for (const JudgedPair& pair : pairs) {
    if (pair.joinsMembers && pair.reach < Reach::Detour) least = std::min(least, pair.rank.slowness);
  }
  for (JudgedPair& pair : pairs) {
    if (pair.joinsMembers && pair.reach < Reach::Detour) pair.rank.slowness = least;
  }
}

}  // namespace

JudgedPairs judgePairs(std::span<const Nic> local, std::span<const Nic> remote, const fabric::Domain* routes) {
  JudgedPairs pairs = PairJudge(local, remote, routes).judgeAll();
  rankMembersAlike(pairs.all);
  std::ranges::sort(pairs.all, {},
                    [](const JudgedPair& it) { return std::tuple(it.rank, it.reach, it.local, it.remote); });
  return pairs;
}

}  // namespace weft::link
