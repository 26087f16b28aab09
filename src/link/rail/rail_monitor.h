// Judges rails by the heartbeats that the peer says it heard.
//
// A rail is measured against the other rails, not against the clock: it is late by as much as the peer heard later
// rounds elsewhere. A peer that is slow to answer therefore makes no rail look dead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "link/timing.h"
#include "link/wire.h"

namespace weft::link {

class RailMonitor {
 public:
  // Returns the new round's number. They count from 1.
  uint64_t startRound(Time now);
  [[nodiscard]] uint64_t round() const { return round_; }

  // Takes the peer's report. True if it tells of a newer round than any before.
  bool record(std::span<const uint64_t> echoes);
  void noteDelivery(size_t rail, Time now) { rails_[rail].deliveredAt = now; }
  // The rail was given up, but turned out to be only slow.
  void pardon(size_t rail);

  [[nodiscard]] uint64_t latest() const { return latest_; }
  [[nodiscard]] uint64_t latest(size_t rail) const { return rails_[rail].echo; }
  // When the newest round that crossed this rail was sent.
  [[nodiscard]] Time heardUpTo(size_t rail) const { return timeOf(rails_[rail].echo); }
  [[nodiscard]] Time heardUpTo() const { return timeOf(latest_); }
  [[nodiscard]] Time lag(size_t rail) const;
  // Whether the rail has been too late in two reports.
  bool convict(size_t rail);

 private:
  static constexpr size_t kRoundsKept = 64;

  struct Record {
    uint64_t echo = 0;
    uint64_t accusedAt = 0;  // the latest round when it was first too late
    Time deliveredAt{};
    Time worstLag{};  // of late, while it worked
  };

  [[nodiscard]] Time timeOf(uint64_t round) const;

  uint64_t round_ = 0;
  uint64_t latest_ = 0;
  std::array<Time, kRoundsKept> times_{};
  std::array<Record, kMaxRails> rails_{};
};

}  // namespace weft::link
