// Follows who waits for whom. In a hung job nearly every rank waits, and the culprit is the one that does not.
#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "cli/numbers.h"
#include "cli/stats/job.h"

namespace weft::cli {
namespace {

using Kind = JobFinding::Kind;

// A rank that has not tested a request for this long is not waiting for it.
constexpr double kTestedWithin = 1;
// The waits of a chain begin one after another, and hosts are read at different times. So once some wait shows a hang,
// much shorter ones count.
constexpr double kLeastShareOfHang = 0.2;
// A rank that passes data on does so sooner than this.
constexpr double kLeastHeldFor = 0.02;

std::string withPid(const stats::Identity& identity) {
  const bool isNamedByPid = !identity.hasRank() && !identity.isAggregator;
  return shortName(identity) + (isNamedByPid || identity.pid == 0 ? "" : base::format(" (pid {})", identity.pid));
}

JobFinding blame(Kind kind, const stats::Identity& culprit, std::string_view what) {
  return {culprit.isAggregator ? Kind::Aggregator : kind, base::format("{} {}", withPid(culprit), what), culprit};
}

std::optional<JobFinding> findStopped(const Observations& seen, JobRanks ranks) {
  std::vector<const SeenProcess*> stopped;
  for (const SeenProcess* rank : ranks) {
    if (rank->staleFor > 0) stopped.push_back(rank);
  }
  if (stopped.size() == ranks.size() && ranks.size() > 1) {
    return JobFinding{Kind::Stopped, "all ranks are stopped, as in a job that is suspended"};
  }
  for (const SeenProcess* rank : ranks) {
    for (const SeenPeer& peer : rank->peers) {
      const SeenProcess* other = peer.identity.isAggregator ? seen.find(peer.identity) : nullptr;
      if (other != nullptr && other->staleFor > 0 && std::ranges::count(stopped, other) == 0) stopped.push_back(other);
    }
  }
  if (stopped.empty()) return std::nullopt;
  const SeenProcess& first = **std::ranges::max_element(stopped, {}, &SeenProcess::staleFor);
  return blame(Kind::Stopped, first.identity,
               base::format("has been stopped, frozen or stuck for {:.1f} s{}", first.staleFor,
                            stopped.size() > 1 ? base::format(", and so have {} more", stopped.size() - 1) : ""));
}

std::optional<JobFinding> findSilentAndUnseen(const Observations& seen, JobRanks ranks, double hungAfter) {
  for (const SeenProcess* rank : ranks) {
    for (const SeenPeer& peer : rank->peers) {
      if (peer.silence < hungAfter / 2 || seen.find(peer.identity) != nullptr) continue;
      return blame(Kind::Missing, peer.identity,
                   base::format("has not answered {} for {:.1f} s, and {}", shortName(rank->identity), peer.silence,
                                seen.hosts.contains(peer.identity.host)
                                    ? "its host shows no such process: it has ended, or cannot be read"
                                    : "its host gave no counters: that is down or cut off, or the process is stopped"));
    }
  }
  return std::nullopt;
}

// A rank that has lost a peer got an error, and that is why it posts no more.
std::optional<JobFinding> findLoss(const Observations& seen, const SeenProcess& rank) {
  for (const SeenLoss& loss : rank.lost) {
    const auto isBack = [&](const SeenPeer& peer) { return peer.identity.id == loss.identity.id; };
    if (loss.identity.isAggregator || std::ranges::any_of(rank.peers, isBack)) continue;
    const std::string what = base::format("was lost by {}: {}", shortName(rank.identity), base::printable(loss.reason));
    if (seen.find(loss.identity) == nullptr) return blame(Kind::Missing, loss.identity, what);
    JobFinding finding = blame(Kind::Link, loss.identity, "still runs, but " + what);
    finding.peer = rank.identity;
    return finding;
  }
  return std::nullopt;
}

std::optional<JobFinding> findLossInIdleJob(const Observations& seen, JobRanks ranks, double hungAfter) {
  const auto isIdle = [&](const SeenProcess* rank) { return rank->sinceSent.value_or(hungAfter) >= hungAfter; };
  if (!std::ranges::all_of(ranks, isIdle)) return std::nullopt;
  for (const SeenProcess* rank : ranks) {
    if (std::optional<JobFinding> loss = findLoss(seen, *rank)) return loss;
  }
  return std::nullopt;
}

// The members of each CollNet group, by its key.
struct GroupMember {
  const SeenProcess* process;
  const SeenGroup* group;
};
using GroupMembers = std::map<std::string, std::vector<GroupMember>>;

GroupMembers membersOf(JobRanks ranks) {
  GroupMembers members;
  for (const SeenProcess* rank : ranks) {
    for (const SeenGroup& group : rank->groups) members[group.key].push_back({rank, &group});
  }
  return members;
}

// For a group in which every rank that is seen has started the collective.
JobFinding blameReducers(const std::vector<GroupMember>& members, double stalled) {
  const auto& [first, group] = members.front();
  if (members.size() < group->ranks) {
    return {Kind::Missing, base::format("a collective has waited {:.1f} s, and only {} of its {} ranks gave counters. "
                                        "All those have started it, so look at the others, or at the reducers",
                                        stalled, members.size(), group->ranks)};
  }
  std::map<uint64_t, stats::Identity> aggregators;
  for (const SeenPeer& peer : first->peers) {
    if (peer.identity.isAggregator && group->aggregators > 0) aggregators[peer.identity.id] = peer.identity;
  }
  std::vector<std::string> names;
  names.reserve(aggregators.size());
  for (const auto& [id, identity] : aggregators) names.push_back(withPid(identity));
  JobFinding finding{Kind::Aggregator,
                     base::format("all {} have started a collective, and no result has come for {:.1f} s from {}",
                                  counted(members.size(), "rank"), stalled,
                                  names.empty() ? "the reducers in the ranks" : listOfSome(names))};
  if (aggregators.size() == 1) finding.culprit = aggregators.begin()->second;
  return finding;
}

std::optional<JobFinding> findStuckReducers(const GroupMembers& groups, double hungAfter) {
  for (const auto& [key, members] : groups) {
    const auto stalled = [](const GroupMember& member) { return member.group->stalled; };
    const double least = stalled(*std::ranges::min_element(members, {}, stalled));
    // A large collective takes long on slow links, but its pieces keep coming.
    const auto receives = [&](const GroupMember& member) {
      return member.process->sinceReceived.value_or(least) < hungAfter / 2;
    };
    if (least >= hungAfter && std::ranges::none_of(members, receives)) return blameReducers(members, least);
  }
  return std::nullopt;
}

class WaitGraph {
 public:
  WaitGraph(const Observations& seen, JobRanks ranks, const GroupMembers& groups, double hungAfter, bool onlyTested)
      : seen_(seen), ranks_(ranks), least_(hungAfter * kLeastShareOfHang) {
    for (const SeenProcess* rank : ranks) {
      for (const SeenPeer& peer : rank->peers) {
        const double time = std::max(peer.unmatchedSend, peer.unmatchedReceive);
        if (time < least_ || peer.identity.id == 0 || (onlyTested && peer.untestedFor > kTestedWithin)) continue;
        add({rank, &peer.identity, time, peer.unmatchedSend > peer.unmatchedReceive ? "post a receive" : "send"});
      }
    }
    for (const auto& [key, members] : groups) {
      for (const GroupMember& late : members) {
        if (late.group->stalled > 0) continue;
        for (const auto& [rank, group] : members) {
          if (group->stalled >= least_) add({rank, &late.process->identity, group->stalled, "start a collective"});
        }
      }
    }
    std::vector<uint64_t> hung;
    for (const auto& [id, waits] : out_) {
      if (longestOf(waits).time >= hungAfter) hung.push_back(id);
    }
    involved_ = reach(hung, out_, [](const Wait& wait) { return wait.to->id; });
  }

  // The rank at the end of the chains of waits.
  [[nodiscard]] std::optional<JobFinding> findEnd() const {
    std::vector<End> ends;
    for (const uint64_t id : involved_) {
      if (!out_.contains(id)) ends.push_back(describeEnd(id));
    }
    if (ends.empty()) return std::nullopt;
    std::ranges::sort(ends, std::greater(), &End::likelihood);
    const End& end = ends.front();
    const std::string waiting = base::format("{} has waited {:.1f} s for it to {}, and {} in all {} behind it",
                                             shortName(end.wait->from->identity), end.wait->time, end.wait->forWhat,
                                             counted(end.behind, "rank"), end.behind == 1 ? "waits" : "wait");
    if (end.process == nullptr) {
      return blame(Kind::Missing, *end.wait->to,
                   base::format("answers heartbeats but gave no counters, so the waits "
                                "cannot be followed further: {}",
                                waiting));
    }
    for (const SeenPeer& peer : end.process->peers) {
      if (peer.transferring < least_) continue;
      const std::string message =
          base::format("the link between {} and {} has been carrying one message for {:.1f} s: {}",
                       shortName(end.process->identity), shortName(peer.identity), peer.transferring, waiting);
      return JobFinding{Kind::Link, message, end.process->identity, peer.identity, "", true};
    }
    if (std::optional<JobFinding> loss = findLoss(seen_, *end.process)) return loss;
    JobFinding finding =
        blame(Kind::Rank, end.process->identity, "has posted nothing, and waits for nobody: " + waiting);
    std::vector<std::string> others;
    for (const End& other : std::span(ends).subspan(1)) {
      if (other.process != nullptr) others.push_back(shortName(other.process->identity));
    }
    if (!others.empty()) finding.message += ". Others that are waited for and do not wait: " + listOfSome(others);
    if (end.sharesHost) finding.message += ". Weft does not see waits within a host, as over NVLink";
    return finding;
  }

  // Call it if there is no end: every rank that is involved then waits for another.
  [[nodiscard]] std::optional<JobFinding> findCycle() const {
    const auto start =
        std::ranges::find_if(ranks_, [&](const auto* rank) { return involved_.contains(rank->identity.id); });
    if (start == ranks_.end()) return std::nullopt;
    std::vector<const Wait*> path;
    std::map<uint64_t, size_t> places;
    uint64_t at = (*start)->identity.id;
    while (places.try_emplace(at, path.size()).second) at = path.emplace_back(&longestOf(out_.at(at)))->to->id;
    std::vector<std::string> names;
    for (const Wait* wait : std::span(path).subspan(places[at])) names.push_back(shortName(wait->from->identity));
    JobFinding finding{
        Kind::Cycle, base::format("for {:.1f} s, each of these has waited for the next, and the last for the first: {}",
                                  path.back()->time, listOfSome(names))};
    if (const SeenProcess* holder = findHolder()) {
      finding.culprit = holder->identity;
      finding.message +=
          base::format(". Look at {} first: it has received data and sent nothing since, as when its GPU is stuck",
                       withPid(holder->identity));
    } else {
      finding.message += ". Likely cause: the ranks call different collectives, or all their GPUs are still busy";
    }
    return finding;
  }

 private:
  struct Wait {
    const SeenProcess* from;
    const stats::Identity* to;
    double time;
    std::string_view forWhat;
  };
  using Waits = std::map<uint64_t, std::vector<Wait>>;

  struct End {
    // A rank whose host has a waiting rank may be waiting for that one, out of our sight.
    [[nodiscard]] std::tuple<bool, bool, size_t, double> likelihood() const {
      return {process != nullptr, !hostWaits, behind, wait->time};
    }

    const SeenProcess* process;
    const Wait* wait;  // the longest for it
    size_t behind;
    bool sharesHost = false;
    bool hostWaits = false;
  };

  void add(const Wait& wait) {
    out_[wait.from->identity.id].push_back(wait);
    in_[wait.to->id].push_back(wait);
  }

  static const Wait& longestOf(const std::vector<Wait>& waits) {
    return *std::ranges::max_element(waits, {}, &Wait::time);
  }

  static std::set<uint64_t> reach(std::vector<uint64_t> pending, const Waits& edges, uint64_t (*farEnd)(const Wait&)) {
    std::set<uint64_t> reached(pending.begin(), pending.end());
    while (!pending.empty()) {
      const auto waits = edges.find(pending.back());
      pending.pop_back();
      if (waits == edges.end()) continue;
      for (const Wait& wait : waits->second) {
        if (reached.insert(farEnd(wait)).second) pending.push_back(farEnd(wait));
      }
    }
    return reached;
  }

  [[nodiscard]] End describeEnd(uint64_t id) const {
    const Wait& wait = longestOf(in_.at(id));
    End end{seen_.find(*wait.to), &wait,
            reach({id}, in_, [](const Wait& w) { return w.from->identity.id; }).size() - 1};
    for (const SeenProcess* rank : ranks_) {
      if (rank == end.process || rank->identity.host != wait.to->host) continue;
      end.sharesHost = true;
      end.hostWaits = end.hostWaits || out_.contains(rank->identity.id);
    }
    return end;
  }

  // NCCL posts a collective's receives before its kernel runs, so a rank whose GPU is stuck may wait like the others.
  // But those have sent something in this collective, and it has only received.
  [[nodiscard]] const SeenProcess* findHolder() const {
    std::vector<std::pair<double, const SeenProcess*>> held{{kLeastHeldFor / 2, nullptr}, {0, nullptr}};
    for (const SeenProcess* rank : ranks_) {
      if (!involved_.contains(rank->identity.id) || !rank->sinceReceived) continue;
      held.emplace_back(rank->sinceSent.value_or(rank->uptime) - *rank->sinceReceived, rank);
    }
    std::ranges::sort(held, std::greater());
    return held[0].first >= 2 * held[1].first ? held[0].second : nullptr;
  }

  const Observations& seen_;
  JobRanks ranks_;
  double least_;  // the shortest wait that counts
  Waits out_;     // by the id of the process that waits
  Waits in_;      // by that of the one that is waited for
  std::set<uint64_t> involved_;
};

}  // namespace

// What cannot answer comes first, since that makes the others wait too.
std::optional<JobFinding> findHang(const Observations& seen, JobRanks ranks, double hungAfter) {
  if (auto found = findStopped(seen, ranks)) return found;
  if (auto found = findSilentAndUnseen(seen, ranks, hungAfter)) return found;
  if (auto found = findBrokenLink(seen, ranks, hungAfter)) return found;
  const GroupMembers groups = membersOf(ranks);
  if (auto found = findStuckReducers(groups, hungAfter)) return found;
  const WaitGraph tested(seen, ranks, groups, hungAfter, true);
  if (auto found = tested.findEnd()) return found;
  if (auto found = tested.findCycle()) return found;
  if (auto found = findLossInIdleJob(seen, ranks, hungAfter)) return found;
  // Requests that nobody tests may have been posted ahead, so a cycle of those means nothing.
  return WaitGraph(seen, ranks, groups, hungAfter, false).findEnd();
}

}  // namespace weft::cli
