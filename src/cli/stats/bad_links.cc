// Finds the link that hangs or slows a job, and the end of it that is to blame.
#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "cli/numbers.h"
#include "cli/stats/job.h"

namespace weft::cli {
namespace {

// A process that is stopped does not answer either, and takes this long to be shown as stale.
constexpr double kStoppedShowsWithin = 2.5;
// Beyond this, the peer is at fault, or the way to it as a whole.
constexpr double kLongestUsualSilence = 1;
// With fewer, there is no usual link to compare with.
constexpr size_t kLeastLinksToCompare = 3;
// A link is slow if it takes this many times as long per byte as the usual one, and is busy for this much more of the
// time.
constexpr double kSlowFactor = 2;
constexpr double kLeastExtraShare = 0.2;
// Or if its round trip is this many times the usual one, and longer by more than a busy host explains.
constexpr double kLateFactor = 5;
constexpr double kLeastExtraRoundTrip = 0.02;

// One direction, as its sender sees it.
struct BadLink {
  const SeenProcess* from;
  const SeenPeer* to;
  std::string symptom;
  const SeenRail* rail = nullptr;  // null for all of them
};

struct LinkEnd {
  [[nodiscard]] std::pair<std::string, std::string> place() const { return {identity->host, nic}; }
  [[nodiscard]] std::string name() const {
    return base::printable(nic.empty() ? identity->host : base::format("{} of {}", nic, identity->host));
  }

  const stats::Identity* identity;
  std::string nic;
};

std::array<LinkEnd, 2> endsOf(const BadLink& link) {
  const SeenRail* rail = link.rail == nullptr && link.to->rails.size() == 1 ? link.to->rails.data() : link.rail;
  return {LinkEnd{&link.from->identity, rail != nullptr ? rail->nic : ""},
          LinkEnd{&link.to->identity, rail != nullptr ? rail->peerNic : ""}};
}

// A fault at one port shows on the links to all that host's peers. So blame the end with the most bad neighbours.
std::optional<JobFinding> blameLinks(const std::vector<BadLink>& links) {
  if (links.empty()) return std::nullopt;
  std::map<std::pair<std::string, std::string>, std::set<std::string>> neighbours;
  for (const BadLink& link : links) {
    const auto [near, far] = endsOf(link);
    neighbours[near.place()].insert(far.identity->host);
    neighbours[far.place()].insert(near.identity->host);
  }
  const auto count = [&](const LinkEnd& end) { return neighbours[end.place()].size(); };
  const BadLink& worst = *std::ranges::max_element(links, {}, [&](const BadLink& link) {
    const auto [near, far] = endsOf(link);
    return std::max(count(near), count(far));
  });
  auto [blamed, other] = endsOf(worst);
  if (count(other) > count(blamed)) std::swap(blamed, other);
  const bool isCertain = count(blamed) > count(other);
  const std::string where = isCertain ? base::format("at {}, to {}", blamed.name(), counted(count(blamed), "host"))
                                      : base::format("between {} and {}", blamed.name(), other.name());
  JobFinding finding{JobFinding::Kind::Link,
                     base::format("the link {}: from {} to {}, {}", where, shortName(worst.from->identity),
                                  shortName(worst.to->identity), worst.symptom),
                     *blamed.identity, isCertain ? std::nullopt : std::optional(*other.identity), blamed.nic};
  std::set<std::string> elsewhere;
  for (const BadLink& link : links) {
    const auto [near, far] = endsOf(link);
    if (near.place() == blamed.place() || far.place() == blamed.place()) continue;
    elsewhere.insert(base::format("{} with {}", std::min(near.name(), far.name()), std::max(near.name(), far.name())));
  }
  if (!elsewhere.empty()) finding.message += ". Other bad links: " + listOfSome({elsewhere.begin(), elsewhere.end()});
  return finding;
}

std::string describeFault(const SeenRail& rail) {
  static const std::map<std::string_view, std::string_view> kPhrases{{"silent", "does not answer"},
                                                                     {"no-carrier", "has no carrier"},
                                                                     {"flapping", "flaps"},
                                                                     {"lossy", "loses packets"},
                                                                     {"slow", "is slow"},
                                                                     {"mtu", "passes only small packets (MTU)"},
                                                                     {"corrupting", "corrupts packets"}};
  const auto phrase = kPhrases.find(rail.fault);
  return base::printable(base::format("rail {} {}", rail.nic, phrase != kPhrases.end() ? phrase->second : rail.fault));
}

double roundTripOf(const SeenPeer& peer) {
  double longest = 0;
  for (const SeenRail& rail : peer.rails) longest = std::max(longest, rail.roundTrip);
  return longest;
}

}  // namespace

std::optional<JobFinding> findBrokenLink(const Observations& seen, JobRanks ranks, double hungAfter) {
  std::vector<BadLink> links;
  for (const SeenProcess* rank : ranks) {
    for (const SeenPeer& peer : rank->peers) {
      std::string symptom;
      if (peer.silence >= std::max(hungAfter / 2, kStoppedShowsWithin) && seen.find(peer.identity) != nullptr) {
        symptom = base::format("nothing has been answered for {:.1f} s, though both run", peer.silence);
      } else if (peer.undelivered >= std::max(hungAfter, kStoppedShowsWithin)) {
        symptom = base::format("heartbeats pass, but no data has arrived for {:.1f} s", peer.undelivered);
        for (const SeenRail& rail : peer.rails) symptom += rail.fault.empty() ? "" : "; " + describeFault(rail);
      }
      if (!symptom.empty()) links.push_back({rank, &peer, symptom});
    }
  }
  return blameLinks(links);
}

std::optional<JobFinding> findFaultyRail(JobRanks ranks) {
  std::vector<BadLink> links;
  for (const SeenProcess* rank : ranks) {
    for (const SeenPeer& peer : rank->peers) {
      if (peer.silence > kLongestUsualSilence) continue;
      for (const SeenRail& rail : peer.rails) {
        if (!rail.fault.empty()) links.push_back({rank, &peer, describeFault(rail), &rail});
      }
    }
  }
  return blameLinks(links);
}

// The plugin compares a rail only with the others to the same peer. This compares the links of the whole job.
std::optional<JobFinding> findSlowLink(JobRanks ranks) {
  std::vector<BadLink> used;
  std::vector<double> shares;
  std::vector<double> costs;
  std::vector<double> roundTrips;
  for (const SeenProcess* rank : ranks) {
    for (const SeenPeer& peer : rank->peers) {
      if (peer.isLocal || peer.sentRate <= 0) continue;
      used.push_back({rank, &peer, {}});
      shares.push_back(peer.sendingShare);
      costs.push_back(peer.sendingShare / peer.sentRate);
      roundTrips.push_back(roundTripOf(peer));
    }
  }
  if (used.size() < kLeastLinksToCompare) return std::nullopt;
  const double usualShare = median(shares);
  const double usualCost = median(costs);
  const double usualRoundTrip = median(roundTrips);
  for (size_t index = 0; index < used.size(); ++index) {
    if (costs[index] > kSlowFactor * usualCost && shares[index] > usualShare + kLeastExtraShare) {
      used[index].symptom =
          base::format("data is on its way for {:.0f}% of the time, at {} Gbit/s; the usual link needs {:.0f}%",
                       100 * shares[index], formatFigure(1 / costs[index]), 100 * usualShare);
    } else if (roundTrips[index] > std::max(kLateFactor * usualRoundTrip, usualRoundTrip + kLeastExtraRoundTrip)) {
      used[index].symptom = base::format("a round trip takes {} ms; on the usual link it takes {}",
                                         formatFigure(1000 * roundTrips[index]), formatFigure(1000 * usualRoundTrip));
    }
  }
  std::erase_if(used, [](const BadLink& link) { return link.symptom.empty(); });
  return blameLinks(used);
}

}  // namespace weft::cli
