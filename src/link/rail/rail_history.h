// What has gone wrong with each of a peer's rails lately. That decides how long a rail is held down, and what is
// logged.
//
// A rail leaves use on a mere suspicion, which costs little. The warning waits until a fault has been found.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>

#include "link/rail/rail_table.h"

namespace weft::link {

class RailHistory {
 public:
  RailHistory(const DeviceState& device, const PeerBase& peer, RailTable& rails)
      : device_(device), peer_(peer), rails_(rails) {}

  // Call just before the rail ceases to be up.
  void onLeaving(size_t rail);
  // Call just after it is up again.
  void onBack(size_t rail);
  // A test of it has begun well. A rail flaps only if it works between its outages; otherwise it is lossy or slow.
  void onLookedSound(size_t rail) { records_[rail].lookedSound = true; }
  // A rail that was down answers again, and even a new connection had to wait for that.
  void onOutageEnded(size_t rail, bool crowded);
  // Among many senders, congestion looks like loss or slowness. So if `crowded`, those must be found again and again.
  void onFound(size_t rail, const Finding& finding, bool crowded = false);
  // With each of the peer's heartbeats.
  void onFoundByPeer(size_t rail, const Finding& finding);
  void onSkipped(size_t rail);

  // For how long the rail must pass its test.
  [[nodiscard]] Time holdDown(size_t rail) const;
  // When the next test may begin.
  [[nodiscard]] Time retestAt(size_t rail) const;
  // The gray faults of all rails that have one now; empty if none has.
  [[nodiscard]] std::string describeFaults() const;

 private:
  struct Record {
    // These are forgotten once the rail has been up for a long time.
    unsigned departures = 0;
    unsigned outages = 0;
    RailFault warnedOf = RailFault::None;
    bool hadGrayFault = false;
    // These describe its present absence.
    Time leftAt{};
    bool lookedSound = false;  // since its last outage
    bool isFailover = false;   // it has left use, and that has not been counted yet
    bool isConfirmed = false;  // it is more than a suspicion
    unsigned findings = 0;
    Finding latest;
    Time foundAt{};
    Time retestPause{};
    std::optional<Time> grayAtPeerSince;
  };

  void confirm(size_t rail);
  void warn(size_t rail, const Finding& finding);
  [[nodiscard]] std::string describeConsequence(size_t rail) const;

  const DeviceState& device_;
  const PeerBase& peer_;
  RailTable& rails_;
  std::array<Record, kMaxRails> records_;
  std::array<fabric::NicSet, fabric::kMaxNics> warnedOfGuesses_{};  // for each NIC of ours, the peer's
};

}  // namespace weft::link
