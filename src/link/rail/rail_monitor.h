// The failure detector for one peer's rails. It works from echoes: the peer's reports of the latest round of our
// heartbeats that reached it on each rail.
//
// A rail is measured against the other rails, not against the clock. Its lag is how much later we sent the newest round
// that crossed any rail than the first round that has not crossed this one. A slow peer therefore makes no rail lag.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "link/rail/round_trip.h"
#include "link/timing.h"
#include "link/wire.h"

namespace weft::link {

class RailMonitor {
 public:
  // See fabric::Traits.
  explicit RailMonitor(Time retransmitsAfter = {}) : retransmitsAfter_(retransmitsAfter) {}

  // Rounds count from 1.
  void startRound(Time now) { sentAt_[++round_ % kRoundsKept] = now; }
  [[nodiscard]] uint64_t round() const { return round_; }

  // True if the echoes tell of a newer round than any before.
  bool record(std::span<const RailEcho> echoes, Time now);
  // Delivered data shows that a rail works, even while heartbeats queue behind that data.
  void noteDelivery(size_t rail, Time now) { rails_[rail].deliveredAt = now; }
  // For a rail that was declared down and turned out to be only slow.
  void raiseThreshold(size_t rail);

  // The newest round that has been echoed, on any rail or on one; and when we sent that round.
  [[nodiscard]] uint64_t latestEcho() const { return latestEcho_; }
  [[nodiscard]] uint64_t latestEcho(size_t rail) const { return rails_[rail].echo; }
  [[nodiscard]] Time heardUpTo() const { return heardUpTo_; }
  [[nodiscard]] Time heardUpTo(size_t rail) const { return rails_[rail].heardUpTo; }
  // When the latest echo of that rail came.
  [[nodiscard]] Time echoedAt(size_t rail) const { return rails_[rail].echoedAt; }
  [[nodiscard]] Time shortestRoundTrip() const { return shortestRoundTrip_; }
  // For the counters: out on that rail and back on any, without the time for which the peer held its echo.
  [[nodiscard]] Time roundTrip(size_t rail) const { return rails_[rail].roundTrip.recent(); }
  [[nodiscard]] Time lag(size_t rail) const;
  // The least time for which a rail must pass nothing before that is held against it.
  [[nodiscard]] Time leastThreshold() const;
  // True once the rail's lag has been over its threshold, and over `atLeast`, in two reports.
  bool detectFailure(size_t rail, Time atLeast = {});

 private:
  static constexpr size_t kRoundsKept = 256;

  struct Record {
    uint64_t echo = 0;
    uint64_t suspectedAt = 0;  // latestEcho_ when its lag first passed the threshold, or zero
    Time heardUpTo{};
    Time echoedAt{};
    Time deliveredAt{};
    Time worstLag{};  // recently, while it worked
    RoundTrip roundTrip;
  };

  [[nodiscard]] Time timeOf(uint64_t round) const;

  Time retransmitsAfter_;
  Time shortestRoundTrip_ = 1s;
  uint64_t round_ = 0;
  uint64_t latestEcho_ = 0;
  Time heardUpTo_{};  // kept apart, since sentAt_ forgets a round during a long silence
  std::array<Time, kRoundsKept> sentAt_{};
  std::array<Record, kMaxRails> rails_{};
};

}  // namespace weft::link
