#pragma once

#include <deque>
#include <functional>
#include <string_view>

#include "sim/collnet/rank.h"
#include "sim/fault_injector.h"

namespace weft::sim {

// Decides whether a CollNet rank's error had a cause. A fault somewhere in the group is not enough: the error's warning
// must name a rank that the fault touched, or the very mistake that a rank made.
class GroupErrorCheck {
 public:
  // `wasStopped` says whether the aggregator on a host has been told to stop.
  GroupErrorCheck(Cluster& cluster, const GroupPlan& plan, FaultInjector& faults, const std::deque<Rank>& ranks,
                  std::function<bool(size_t host)> wasStopped)
      : cluster_(cluster), plan_(plan), faults_(faults), ranks_(ranks), wasStopped_(std::move(wasStopped)) {}

  void check(const Rank& rank, const RankError& error);
  // Once all ranks are done. Among other things, every aggregator that the group went on without must have failed, or
  // have been out of some rank's reach.
  void checkAtEnd();

 private:
  bool isExcused(const Rank& rank, const RankError& error);
  bool isExcusedByRankNamedIn(std::string_view cause, const RankError& error);
  bool isAtFault(const Rank& suspect, const RankError& error);
  bool mayBeLost(size_t aggregator);
  bool mayBeUnreachable(size_t aggregator);
  bool namesLostAggregator(std::string_view text);

  Cluster& cluster_;
  const GroupPlan& plan_;
  FaultInjector& faults_;
  const std::deque<Rank>& ranks_;
  std::function<bool(size_t)> wasStopped_;
  bool blamesFirstRank_ = false;
};

}  // namespace weft::sim
