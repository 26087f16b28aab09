#pragma once

#include <deque>
#include <functional>
#include <string_view>

#include "sim/collnet/rank.h"
#include "sim/fault_injector.h"

namespace weft::sim {

// What has become of the aggregator on a host.
struct StopRecord {
  bool wasStopped = false;
  bool droppedGroups = false;  // it did not drain, or not in time
};

// Decides whether a CollNet rank's error had a cause. A fault somewhere in the group is not enough: the error's warning
// must name a rank that the fault touched, or the very mistake that a rank made.
class GroupErrorCheck {
 public:
  GroupErrorCheck(Cluster& cluster, const GroupPlan& plan, FaultInjector& faults, const std::deque<Rank>& ranks,
                  std::function<StopRecord(size_t host)> stopOf)
      : cluster_(cluster), plan_(plan), faults_(faults), ranks_(ranks), stopOf_(std::move(stopOf)) {}

  void check(const Rank& rank, const RankError& error);
  // Once all ranks are done. Among other things, every aggregator that the group went on without must have failed, or
  // have been out of some rank's reach.
  void checkAtEnd();

 private:
  bool isExcused(const Rank& rank, const RankError& error);
  bool isExcusedByRankNamedIn(std::string_view cause, const RankError& error);
  bool isAtFault(const Rank& suspect, const RankError& error);
  bool mayBeLost(size_t aggregator);
  bool mayBeLostWithoutNotice(size_t aggregator);
  bool mayBeUnreachable(size_t aggregator);
  [[nodiscard]] std::vector<size_t> aggregatorsLostIn(std::string_view text) const;

  Cluster& cluster_;
  const GroupPlan& plan_;
  FaultInjector& faults_;
  const std::deque<Rank>& ranks_;
  std::function<StopRecord(size_t)> stopOf_;
  bool blamesFirstRank_ = false;
};

}  // namespace weft::sim
