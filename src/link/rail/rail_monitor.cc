#include "link/rail/rail_monitor.h"

#include <algorithm>

namespace weft::link {
namespace {

// On a local network, moving to another rail is cheaper than waiting for TCP to send a packet again.
constexpr Time kLocalThreshold = 100ms;
constexpr Time kLocalRoundTrip = 10ms;
constexpr Time kTcpRetransmitsAfter = 200ms;
// A rail with a history of queueing gets more time, but never so much that a fault stalls traffic for a second.
constexpr Time kMostExtraTime = 600ms;
constexpr int kThresholdPerLag = 3;
constexpr int kLagMemory = 128;  // rounds

}  // namespace

bool RailMonitor::record(std::span<const RailEcho> echoes, Time now) {
  const uint64_t before = latestEcho_;
  for (size_t rail = 0; rail < echoes.size(); ++rail) {
    Record& record = rails_.at(rail);
    const uint64_t echo = echoes[rail].round;
    if (echo <= record.echo || echo > round_) continue;
    // Only an unbroken run of rounds measures a queue; a gap is an outage or an idle spell.
    const bool unbroken = echo - record.echo <= 2 && record.echo + 2 < before;
    const Time lateness = unbroken ? std::min(lag(rail), kMostExtraTime) : Time{};
    record.worstLag = std::max(lateness, record.worstLag - record.worstLag / kLagMemory);
    record.echo = echo;
    record.heardUpTo = std::max(record.heardUpTo, timeOf(echo));
    heardUpTo_ = std::max(heardUpTo_, record.heardUpTo);
    record.echoedAt = now;
    if (const Time sentAt = timeOf(echo); sentAt != Time{}) {
      record.roundTrip.note(now - sentAt - std::chrono::microseconds(echoes[rail].heldMicroseconds));
    }
    latestEcho_ = std::max(latestEcho_, record.echo);
  }
  if (latestEcho_ == before) return false;
  shortestRoundTrip_ = std::min(shortestRoundTrip_, now - heardUpTo());
  return true;
}

void RailMonitor::raiseThreshold(size_t rail) { rails_[rail].worstLag = kMostExtraTime / kThresholdPerLag; }

Time RailMonitor::lag(size_t rail) const {
  const Record& record = rails_[rail];
  if (record.echo >= latestEcho_) return {};
  return std::max(Time{}, timeOf(latestEcho_) - std::max(timeOf(record.echo + 1), record.deliveredAt));
}

Time RailMonitor::leastThreshold() const {
  if (retransmitsAfter_ > Time{}) return kLocalThreshold + retransmitsAfter_;
  return kLocalThreshold + (shortestRoundTrip_ < kLocalRoundTrip ? Time{} : kTcpRetransmitsAfter + shortestRoundTrip_);
}

// One report is not enough: a peer that has just woken may have read one rail's queue and not yet another's.
bool RailMonitor::detectFailure(size_t rail, Time atLeast) {
  Record& record = rails_[rail];
  const Time threshold = leastThreshold() + std::min(kThresholdPerLag * record.worstLag, kMostExtraTime);
  if (lag(rail) < std::max(threshold, atLeast)) {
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
