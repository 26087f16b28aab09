#include "link/rail/rail_monitor.h"

#include <algorithm>

namespace weft::link {
namespace {

// A rail with a history of queueing gets more time, but never so much that a fault stalls traffic for a second.
constexpr Time kLeastPatience = 160ms;
constexpr Time kMostPatience = 700ms;
constexpr int kPatiencePerLag = 3;
constexpr int kLagMemory = 128;  // rounds

}  // namespace

uint64_t RailMonitor::startRound(Time now) {
  times_[++round_ % kRoundsKept] = now;
  return round_;
}

bool RailMonitor::record(std::span<const uint64_t> echoes) {
  const uint64_t before = latest_;
  for (size_t rail = 0; rail < echoes.size(); ++rail) {
    Record& record = rails_.at(rail);
    if (echoes[rail] <= record.echo || echoes[rail] > round_) continue;
    // Only an unbroken run of rounds measures a queue; a gap is an outage or an idle spell.
    const bool unbroken = echoes[rail] - record.echo <= 2 && record.echo + 2 < before;
    const Time lateness = unbroken ? std::min(lag(rail), kMostPatience) : Time{};
    record.worstLag = std::max(lateness, record.worstLag - record.worstLag / kLagMemory);
    record.echo = echoes[rail];
    latest_ = std::max(latest_, record.echo);
  }
  return latest_ > before;
}

void RailMonitor::pardon(size_t rail) { rails_[rail].worstLag = kMostPatience / kPatiencePerLag; }

Time RailMonitor::lag(size_t rail) const {
  const Record& record = rails_[rail];
  if (record.echo >= latest_) return {};
  return std::max(Time{}, timeOf(latest_) - std::max(timeOf(record.echo + 1), record.deliveredAt));
}

// One report is not enough: a peer that has just woken may have read one rail's queue and not yet another's.
bool RailMonitor::convict(size_t rail) {
  Record& record = rails_[rail];
  if (lag(rail) < std::min(kLeastPatience + kPatiencePerLag * record.worstLag, kMostPatience)) {
    record.accusedAt = 0;
    return false;
  }
  if (record.accusedAt == 0) record.accusedAt = latest_;
  if (record.accusedAt == latest_) return false;
  record.accusedAt = 0;
  return true;
}

Time RailMonitor::timeOf(uint64_t round) const {
  const bool kept = round > 0 && round + kRoundsKept > round_;
  return kept ? times_[round % kRoundsKept] : Time{};
}

}  // namespace weft::link
