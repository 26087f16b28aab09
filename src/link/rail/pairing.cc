#include "link/rail/pairing.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <tuple>

#include "link/rail/nic_pairs.h"
#include "link/wire.h"

namespace weft::link {
namespace {

using fabric::nicBit;
using fabric::NicSet;

// Each standby costs a connection and heartbeats for every peer.
constexpr size_t kMostStandbys = 3;
constexpr size_t kMostStandbysInATier = 2;

uint8_t nthSetBit(unsigned mask, size_t n) {
  for (n %= static_cast<size_t>(std::popcount(mask)); n > 0; --n) mask &= mask - 1;
  return static_cast<uint8_t>(std::countr_zero(mask));
}

struct PortSets {
  NicSet local = 0;
  NicSet remote = 0;

  void add(const JudgedPair& pair) {
    local |= pair.localPort;
    remote |= pair.remotePort;
  }
  [[nodiscard]] bool hasLocal(const JudgedPair& pair) const { return (local & pair.localPort) != 0; }
  [[nodiscard]] bool hasRemote(const JudgedPair& pair) const { return (remote & pair.remotePort) != 0; }
  [[nodiscard]] bool hasEither(const JudgedPair& pair) const { return hasLocal(pair) || hasRemote(pair); }
};

// Goes through the pairs from best to worst, and takes those that add a physical port.
class PathPlanner {
 public:
  PathPlanner(std::span<const fabric::Nic> local, std::span<const fabric::Nic> remote, const fabric::Domain* routes,
              JudgedPairs pairs)
      : local_(local), remote_(remote), routes_(routes), pairs_(std::move(pairs.all)), onOneHost_(pairs.onOneHost) {}

  std::vector<Path> plan() {
    for (auto first = pairs_.begin(), last = first; first != pairs_.end(); first = last) {
      const auto differs = [&](const JudgedPair& it) { return it.rank != first->rank || it.reach != first->reach; };
      last = std::find_if(first, pairs_.end(), differs);
      if (first->reach < Reach::Detour) addGroup({first, last});
    }
    if (!hasAny(Reach::Subnet)) addOtherAddress();
    for (const Reach reach : {Reach::Detour, Reach::NoRoute}) {
      if (!mainTier_) addLastResorts(reach);
    }
    return finish();
  }

 private:
  struct Planned {
    Path path;
    JudgedPair pair;  // the first that it may be
  };

  // `group` holds the pairs of one rank and reach.
  void addGroup(std::span<const JudgedPair> group) {
    const JudgedPair& sample = group.front();
    std::vector<JudgedPair> useful;
    std::ranges::copy_if(group, std::back_inserter(useful), [&](const JudgedPair& pair) { return addsAPort(pair); });
    std::vector<Planned> paths = pathPerPort(useful);
    // Ports for the whole tier are taken even where only some get a path, so that no worse tier uses them.
    for (const JudgedPair& pair : useful) {
      if (sample.reach == Reach::Subnet) inSubnets_.add(pair);
      if (sample.reach != Reach::LinkLocal) inUse_.add(pair);
    }
    if (const size_t most = roomFor(sample); most < fabric::kMaxMembers) {
      keepFirst(paths, most);
    } else if (sample.reach != Reach::LinkLocal || !tryAllAtOnce(paths)) {
      serveSpareRemotes(paths);
    }
    if (paths.empty()) return;

    if (!planned_.empty() && sample.rank != lastRank_) ++tier_;
    lastRank_ = sample.rank;
    if (!mainTier_ && sample.reach != Reach::LinkLocal) mainTier_ = tier_;
    for (Planned& it : paths) add(it, tier_ == mainTier_ && isExpected(it.pair));
  }

  void add(Planned it, bool expected) {
    it.path.tier = tier_;
    it.path.expected = expected;
    planned_.push_back(it);
  }

  // A port that has a path serves a second one only for a port that has no other partner.
  [[nodiscard]] bool addsAPort(const JudgedPair& pair) const {
    const PortSets& taken = pair.reach == Reach::Routed ? inUse_ : inSubnets_;
    if (!taken.hasEither(pair)) return true;
    if (taken.hasLocal(pair) && taken.hasRemote(pair)) return false;
    const bool localIsFree = !taken.hasLocal(pair);
    const fabric::Nic& free = localIsFree ? local_[pair.local] : remote_[pair.remote];
    if (pair.reach != Reach::Subnet && free.role != fabric::NicRole::Neighbour) return false;
    return std::ranges::none_of(pairs_, [&](const JudgedPair& other) {
      const bool sharesIt = localIsFree ? other.localPort == pair.localPort : other.remotePort == pair.remotePort;
      return sharesIt && other.reach <= pair.reach && !taken.hasEither(other);
    });
  }

  // One path for each local port, with one candidate on each remote port.
  static std::vector<Planned> pathPerPort(std::span<const JudgedPair> pairs) {
    std::vector<Planned> paths;
    PortSets served;
    for (const JudgedPair& pair : pairs) {
      if (!served.hasLocal(pair)) {
        paths.push_back({{pair.local, pair.remote}, pair});
        served.remote = 0;
      }
      const Planned& last = paths.back();
      if (last.path.local != pair.local || last.pair.localPort != pair.localPort || served.hasRemote(pair)) continue;
      paths.back().path.candidates |= nicBit(pair.remote);
      served.add(pair);
    }
    return paths;
  }

  // Where the peer has more NICs than we do, ours serve several of them.
  static void serveSpareRemotes(std::vector<Planned>& paths) {
    for (size_t i = 0; i < paths.size() && paths.size() < fabric::kMaxMembers; ++i) {
      const Planned it = paths[i];
      const auto isAlike = [&](const Planned& other) { return other.path.candidates == it.path.candidates; };
      if (std::ranges::count_if(paths, isAlike) < std::popcount(it.path.candidates)) paths.push_back(it);
    }
  }

  // While a search went on, traffic would start on a worse path. Two ports at each end are few enough to do without.
  bool tryAllAtOnce(std::vector<Planned>& paths) const {
    const auto hasTwo = [](const Planned& it) { return std::popcount(it.path.candidates) == 2; };
    const bool hasWorse = std::ranges::any_of(pairs_, [](const JudgedPair& it) { return it.reach < Reach::LinkLocal; });
    if (!hasWorse || paths.size() != 2 || !std::ranges::all_of(paths, hasTwo)) return false;
    for (size_t i = 0; i < 2; ++i) {
      Planned second = paths[i];
      paths[i].path.candidates = nicBit(nthSetBit(second.path.candidates, i));
      second.path.candidates ^= paths[i].path.candidates;
      paths.push_back(second);
    }
    return true;
  }

  [[nodiscard]] size_t roomFor(const JudgedPair& sample) const {
    const size_t most = sample.rank.neighbours == 2 ? 1 : fabric::kMaxMembers;
    if (!mainTier_) return onOneHost_ && sample.reach == Reach::LinkLocal ? 0 : most;
    if (tier_ == mainTier_ && sample.rank == lastRank_) return most == 1 ? 0 : most;
    if (onOneHost_) return 0;  // the traffic leaves by no NIC
    if (sample.reach == Reach::LinkLocal) return hasAny(Reach::LinkLocal) ? 0 : 1;
    const auto standbys = static_cast<size_t>(std::ranges::count_if(
        planned_, [&](const Planned& it) { return it.path.tier > *mainTier_ && it.pair.reach != Reach::LinkLocal; }));
    const size_t left = kMostStandbys - std::min(standbys, kMostStandbys);
    const bool isFirstSureOne = sample.reach == Reach::Subnet && !hasAny(Reach::Subnet);
    const bool hasNeighbours = sample.rank.neighbours > 0 && planned_.back().pair.rank.neighbours > 0;
    if (hasNeighbours && !isFirstSureOne) return 0;
    return std::min({most, kMostStandbysInATier, std::max<size_t>(left, isFirstSureOne ? 1 : 0)});
  }

  // The order is the same from both ends, so that both keep the same paths.
  void keepFirst(std::vector<Planned>& paths, size_t count) const {
    std::ranges::sort(paths, {}, [&](const Planned& it) {
      const auto& near = local_[it.pair.local].ip.bytes;
      const auto& far = remote_[it.pair.remote].ip.bytes;
      return std::tuple(it.pair.local + it.pair.remote, std::min(near, far), std::max(near, far), it.pair.local);
    });
    if (paths.size() > count) paths.resize(count);
  }

  [[nodiscard]] bool isExpected(const JudgedPair& pair) const {
    if (pair.reach != Reach::Routed) return pair.reach == Reach::Subnet;
    const auto isSurer = [&](const JudgedPair& other) {
      return other.reach == Reach::Subnet && other.rank > pair.rank;
    };
    return pair.joinsMembers && (pair.hasKnownRoute || std::ranges::none_of(pairs_, isSurer));
  }

  [[nodiscard]] bool hasAny(Reach reach) const {
    return std::ranges::any_of(planned_, [&](const Planned& it) { return it.pair.reach == reach; });
  }

  // Where all paths are routed, the first address of a port may be one that only its own host knows.
  void addOtherAddress() {
    std::vector<JudgedPair> untried;
    std::ranges::copy_if(pairs_, std::back_inserter(untried), [&](const JudgedPair& pair) {
      const auto covers = [&](const Planned& it) {
        return it.path.local == pair.local && (it.path.candidates & nicBit(pair.remote)) != 0;
      };
      const auto sharesPort = [&](const Planned& it) { return it.pair.localPort == pair.localPort; };
      return pair.reach == Reach::Routed && sparesIn(pair) > 0 && std::ranges::any_of(planned_, sharesPort) &&
             std::ranges::none_of(planned_, covers);
    });
    if (untried.empty() || onOneHost_) return;
    const JudgedPair& pair = *std::ranges::max_element(untried, {}, [&](const JudgedPair& it) { return sparesIn(it); });
    ++tier_;
    add({{pair.local, pair.remote, nicBit(pair.remote)}, pair}, false);
  }

  [[nodiscard]] int sparesIn(const JudgedPair& pair) const {
    const auto count = [](const fabric::Nic& nic) { return nic.role == fabric::NicRole::Spare ? 1 : 0; };
    return count(local_[pair.local]) + count(remote_[pair.remote]);
  }

  void addLastResorts(Reach reach) {
    std::vector<JudgedPair> group;
    for (const JudgedPair& it : pairs_) {
      const base::IpAddress& target = remote_[it.remote].ip;
      if (it.reach != reach || target.isLinkLocal() || (!group.empty() && it.rank != group.front().rank)) continue;
      if (routes_ == nullptr || !routes_->routeTo(it.local, target).isExcluded) group.push_back(it);
    }
    // Without a route, they are worth trying only for want of anything else: the route may come.
    const bool isAlone = planned_.empty();
    if (group.empty() || (reach == Reach::NoRoute && !isAlone)) return;
    std::vector<Planned> paths = pathPerPort(group);
    serveSpareRemotes(paths);
    if (!isAlone) ++tier_;
    mainTier_ = tier_;
    for (const Planned& it : paths) add(it, isAlone);
  }

  // If there are too many, guesses go first, from the worst.
  std::vector<Path> finish() {
    const auto sure = std::ranges::find(planned_, Reach::Subnet, [](const Planned& it) { return it.pair.reach; });
    size_t excess = planned_.size() - std::min(planned_.size(), kMaxRails);
    for (auto it = planned_.end(); excess > 0 && it != planned_.begin();) {
      --it;
      if (it->path.expected || it == sure) continue;
      it->path.candidates = 0;
      --excess;
    }
    std::vector<Path> paths;
    for (const Planned& it : planned_) {
      if (it.path.candidates != 0 && paths.size() < kMaxRails) paths.push_back(it.path);
    }
    return paths;
  }

  std::span<const fabric::Nic> local_;
  std::span<const fabric::Nic> remote_;
  const fabric::Domain* routes_;
  std::vector<JudgedPair> pairs_;
  bool onOneHost_;

  std::vector<Planned> planned_;
  PortSets inSubnets_;  // the ports that share a subnet with a partner
  PortSets inUse_;      // those, and the ports with a routed partner
  uint8_t tier_ = 0;
  JudgedPair::Rank lastRank_;
  std::optional<uint8_t> mainTier_;  // the best that is more than a link-local guess
};

}  // namespace

std::vector<Path> planPaths(std::span<const fabric::Nic> local, std::span<const fabric::Nic> remote,
                            const fabric::Domain* routes) {
  std::vector<Path> paths = PathPlanner(local, remote, routes, judgePairs(local, remote, routes)).plan();
  aimPaths(paths, 0);
  return paths;
}

void aimPaths(std::span<Path> paths, size_t turn) {
  unsigned taken = 0;
  for (const Path& path : paths) taken |= (path.proven ? 1U : 0U) << path.remote;
  for (auto path = paths.begin(); path != paths.end(); ++path) {
    const unsigned free = path->candidates & ~taken;
    if (path->proven || free == 0) continue;
    const auto rank = std::count_if(
        paths.begin(), path, [&](const Path& other) { return !other.proven && other.candidates == path->candidates; });
    path->remote = nthSetBit(free, static_cast<size_t>(rank) + turn);
  }
}

std::optional<size_t> aimAlong(std::span<Path> paths, uint8_t local, uint8_t remote) {
  std::optional<size_t> chosen;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].local != local) continue;
    if (paths[i].remote == remote) return std::nullopt;
    if (!paths[i].proven && (paths[i].candidates & 1U << remote) != 0) chosen = i;
  }
  if (chosen) paths[*chosen].remote = remote;
  return chosen;
}

}  // namespace weft::link
