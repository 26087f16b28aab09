#include "link/rail/rail_monitor.h"

#include <algorithm>

namespace weft::link {
namespace {

// A rail with a history of queueing gets more time, but never so much that a fault stalls traffic for a second.
constexpr Time kLeastThreshold = 160ms;
constexpr Time kMostThreshold = 700ms;
constexpr int kThresholdPerLag = 3;
constexpr int kLagMemory = 128;  // rounds

}  // namespace

bool RailMonitor::record(std::span<const uint64_t> echoes) {
  const uint64_t before = latestEcho_;
  for (size_t rail = 0; rail < echoes.size(); ++rail) {
    Record& record = rails_.at(rail);
    if (echoes[rail] <= record.echo || echoes[rail] > round_) continue;
    // Only an unbroken run of rounds measures a queue; a gap is an outage or an idle spell.
    const bool unbroken = echoes[rail] - record.echo <= 2 && record.echo + 2 < before;
    const Time lateness = unbroken ? std::min(lag(rail), kMostThreshold) : Time{};
    record.worstLag = std::max(lateness, record.worstLag - record.worstLag / kLagMemory);
    record.echo = echoes[rail];
    latestEcho_ = std::max(latestEcho_, record.echo);
  }
  return latestEcho_ > before;
}

void RailMonitor::raiseThreshold(size_t rail) { rails_[rail].worstLag = kMostThreshold / kThresholdPerLag; }

Time RailMonitor::lag(size_t rail) const {
  const Record& record = rails_[rail];
  if (record.echo >= latestEcho_) return {};
  return std::max(Time{}, timeOf(latestEcho_) - std::max(timeOf(record.echo + 1), record.deliveredAt));
}

// One report is not enough: a peer that has just woken may have read one rail's queue and not yet another's.
bool RailMonitor::detectFailure(size_t rail) {
  Record& record = rails_[rail];
  if (lag(rail) < std::min(kLeastThreshold + kThresholdPerLag * record.worstLag, kMostThreshold)) {
    record.suspectedAt = 0;
    return false;
  }
  if (record.suspectedAt == 0) record.suspectedAt = latestEcho_;
  if (record.suspectedAt == latestEcho_) return false;
  record.suspectedAt = 0;
  return true;
}

Time RailMonitor::timeOf(uint64_t round) const {
  const bool kept = round > 0 && round + kRoundsKept > round_;
  return kept ? sentAt_[round % kRoundsKept] : Time{};
}

}  // namespace weft::link
