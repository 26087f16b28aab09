#include "sim/collnet/group_error_check.h"

#include <algorithm>

namespace weft::sim {
namespace {

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

template <class Predicate>
bool anyRank(const std::deque<Rank>& ranks, Predicate holds) {
  return std::any_of(ranks.begin(), ranks.end(), holds);
}

}  // namespace

void GroupErrorCheck::check(const Rank& rank, const RankError& error) {
  cluster_.world.check(isExcused(rank, error), "h{} failed with no excuse: {}", rank.host().index(), error.warning);
}

bool GroupErrorCheck::isExcused(const Rank& rank, const RankError& error) {
  using From = RankError::From;
  const Host& host = rank.host();
  if (error.from == From::Registration) return host.refusals() > 0;
  if (error.from == From::Flush) return host.refusals() > 0 || faults_.excusesFailedFlush(host.index());

  const std::string_view lead = error.from == From::Connect ? "collnet is not used: " : "cannot go on: ";
  if (!contains(error.warning, lead)) return false;
  const std::string_view cause = std::string_view(error.warning).substr(error.warning.find(lead) + lead.size());
  // The coordinator makes these two decisions for all ranks, so none may have connected.
  const bool refusedByAll = error.from == From::Connect && !anyRank(ranks_, std::mem_fn(&Rank::formed));
  if (contains(cause, "WEFT_COLLNET=off")) {
    return refusedByAll && anyRank(ranks_, [&](const Rank& other) {
             return other.plan().declines && cause.starts_with(base::format("rank {} ", other.plan().rank));
           });
  }
  if (cause.starts_with("no aggregator serves every rank")) {
    bool allUnreachable = true;
    for (size_t i = ranks_.size(); i < cluster_.hosts.size(); ++i)
      allUnreachable = allUnreachable && mayBeUnreachable(i);
    return refusedByAll && allUnreachable;
  }
  if (contains(cause, "calls differ")) {
    return error.status == Status::InvalidUsage &&
           anyRank(ranks_, [](const Rank& other) { return other.conduct().madeDifferentCall; });
  }
  if (contains(cause, "no copy of GPU memory")) {
    return std::ranges::any_of(aggregatorsLostIn(cause), [&](size_t lost) { return mayBeLostWithoutNotice(lost); }) &&
           anyRank(ranks_, [](const Rank& other) { return other.conduct().gaveGpuInput; });
  }
  // A rank that had not reached the coordinator when that gave up cannot be told why. The first rank may not have
  // returned its own error yet, so this is checked at the end.
  if (error.from == From::Connect && host.index() != 0 && cause.starts_with("the first rank is lost")) {
    blamesFirstRank_ = blamesFirstRank_ || !isAtFault(ranks_.front(), error);
    return true;
  }
  // This one comes from any rank or reducer, and names none.
  if (cause.starts_with("cannot register")) {
    return anyRank(ranks_, [](const Rank& other) { return other.host().refusals() > 0; });
  }
  return isExcusedByRankNamedIn(cause, error);
}

bool GroupErrorCheck::isExcusedByRankNamedIn(std::string_view cause, const RankError& error) {
  return anyRank(ranks_, [&](const Rank& suspect) {
    const size_t position = suspect.host().index();
    const bool named = contains(cause, base::format("rank {} ", suspect.plan().rank)) ||
                       contains(cause, base::format("rank {},", suspect.plan().rank)) ||
                       contains(cause, base::format("the rank with handle {} ", position)) ||
                       (position == 0 && contains(cause, "the first rank")) ||
                       (suspect.conduct().leftAfter && cause == "a rank has closed its communicator");
    return named && isAtFault(suspect, error);
  });
}

bool GroupErrorCheck::isAtFault(const Rank& suspect, const RankError& error) {
  const Rank::Conduct& conduct = suspect.conduct();
  if (conduct.aborted || conduct.exitedUndrained) return true;
  // A rank that is still connecting sees only that the suspect has given up. The suspect's own error was checked.
  if (conduct.failedToConnect && error.from == RankError::From::Connect) return true;
  // A rank that leaves with nothing unfinished fails only the calls that it never made.
  if (conduct.leftAfter && error.firstFailedCall >= *conduct.leftAfter) return true;
  // Ranks connect to one another when the group forms, and again when its last aggregator is lost.
  const bool connects = error.from == RankError::From::Connect || cluster_.hosts.size() > ranks_.size();
  const size_t to = suspect.host().index();
  return anyRank(ranks_, [&](const Rank& other) {
    // The fault injector excuses a crashed host with everyone. That must not make everyone a suspect.
    if (&other != &suspect && !other.host().alive() && !other.conduct().exited) return false;
    const size_t from = other.host().index();
    if (!connects || !suspect.host().alive() || !other.host().alive()) return faults_.excusesFailure(from, to);
    return faults_.excusesFailedConnect(from, to) || faults_.excusesFailedConnect(to, from);
  });
}

bool GroupErrorCheck::mayBeLost(size_t aggregator) {
  return stopOf_(aggregator).wasStopped || mayBeLostWithoutNotice(aggregator);
}

bool GroupErrorCheck::mayBeLostWithoutNotice(size_t aggregator) {
  return stopOf_(aggregator).droppedGroups || anyRank(ranks_, [&](const Rank& rank) {
           return faults_.excusesFailure(rank.host().index(), aggregator) || rank.conduct().aborted ||
                  rank.conduct().exitedUndrained;
         });
}

bool GroupErrorCheck::mayBeUnreachable(size_t aggregator) {
  // Ranks wait less for an aggregator than for a peer, and finding a rail can take most of that.
  const Scenario& scenario = plan_.scenario;
  const bool slowed = scenario.healsAt > 3s || (scenario.layout == Layout::RoutedPlanes && !scenario.faults.empty());
  return slowed || mayBeLost(aggregator) || anyRank(ranks_, [&](const Rank& rank) {
           return rank.host().alive() && faults_.excusesFailedConnect(rank.host().index(), aggregator);
         });
}

std::vector<size_t> GroupErrorCheck::aggregatorsLostIn(std::string_view text) const {
  std::vector<size_t> hosts;
  for (size_t host = ranks_.size(); host < cluster_.hosts.size(); ++host) {
    if (contains(text, base::format("lost the aggregator at h{} ", host))) hosts.push_back(host);
  }
  return hosts;
}

void GroupErrorCheck::checkAtEnd() {
  const Rank& first = ranks_.front();
  cluster_.world.check(!blamesFirstRank_ || first.conduct().failedToConnect || !first.host().alive(),
                       "a rank lost the first rank while connecting, with no excuse");
  for (const Rank& rank : ranks_) {
    for (const std::string& warning : rank.host().warnings()) {
      if (!contains(warning, "lost the aggregator") || !contains(warning, "The group goes on")) continue;
      const std::vector<size_t> lost = aggregatorsLostIn(warning);
      cluster_.world.check(!lost.empty() && std::ranges::all_of(lost, [&](size_t host) { return mayBeLost(host); }),
                           "a healthy aggregator was given up: {}", warning);
    }
  }
}

}  // namespace weft::sim
