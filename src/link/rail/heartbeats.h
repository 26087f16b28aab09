// When rounds of heartbeats go to one peer, and what we have heard from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "link/rail/control_paths.h"
#include "link/rail/echoes.h"
#include "link/rail/rail_monitor.h"
#include "link/rail/rail_table.h"

namespace weft::link {

// How often we ask the peer to answer.
enum class HeartbeatRate : uint8_t {
  Off,   // no comm is open: only answer the peer
  Idle,  // nothing is in flight
  Busy,  // something is in flight
};

class Heartbeats {
 public:
  Heartbeats(DeviceState& device, PeerBase& peer, const RailTable& rails)
      : device_(device), peer_(peer), rails_(rails), monitor_(device.retransmitsAfter()) {}

  [[nodiscard]] RailMonitor& monitor() { return monitor_; }
  [[nodiscard]] const RailMonitor& monitor() const { return monitor_; }
  // For how long we have been waiting for an answer without any sign of life.
  [[nodiscard]] Time silence() const { return silentSince_ ? device_.now() - *silentSince_ : Time{}; }
  // The same, whatever other signs of life there were.
  [[nodiscard]] Time unansweredFor() const { return silentSince_ ? device_.now() - unansweredSince_ : Time{}; }
  [[nodiscard]] Time lastHeardAt() const { return lastHeardAt_; }
  // Whether the peer has lately been trying to bring one of its rails up.
  [[nodiscard]] bool peerIsUrgent() const { return device_.now() - urgentHeardAt_ < kReopenInterval; }
  [[nodiscard]] const DeviceStatus& peerStatus() const { return peerStatus_; }
  [[nodiscard]] bool anyRailLags() const;
  [[nodiscard]] bool isFast() const { return fast_; }
  [[nodiscard]] bool hasUnsent() const { return unsent_.any(); }
  // Neither side waits for a heartbeat.
  [[nodiscard]] bool isIdle() const { return !fast_ && !answerDue_ && !silentSince_ && !hasUnsent(); }

  void noteSignOfLife() {
    if (silentSince_) silentSince_ = device_.now();
  }
  // Takes the echoes of the peer's heartbeat, and answers it if it asks for that. False if a later round has come
  // already.
  bool onHeartbeat(const Heartbeat& heartbeat);
  void onProbe(const Probe& probe);
  // A packet that names that rail of the peer has reached our NIC with a wrong checksum.
  void onDamagedPacket(size_t rail, size_t nic);
  // Starts a round if one is due.
  void tick(HeartbeatRate rate);
  void startRound(bool asking);
  // Has a round go out at the end of this poll.
  void sendNews();
  void askSoon() { askedAt_ = {}; }
  void sendUnsent(ControlPaths& paths, const PacketHeader& header);

 private:
  [[nodiscard]] Time idleInterval() const;
  void queueOnAllRails();
  [[nodiscard]] Heartbeat commonPart() const;
  void sendAddresses(ControlPath& path, const PacketHeader& header);

  DeviceState& device_;
  PeerBase& peer_;
  const RailTable& rails_;
  RailMonitor monitor_;

  Echoes echoes_;
  uint64_t peersRound_ = 0;  // the latest, on any rail
  DeviceStatus peerStatus_;
  uint64_t addressesKnownToPeer_ = 0;
  Time damageReportedAt_{};
  Time lastHeardAt_{};
  Time urgentHeardAt_{};
  Time peersIdleInterval_{};
  bool answerDue_ = false;

  Time roundAt_{};
  Time askedAt_{};                   // the last round that asked for an answer
  std::optional<Time> silentSince_;  // the first of those that has had none
  Time unansweredSince_{};
  RailMask unsent_;      // the rails on which the current round has yet to go out
  bool asking_ = false;  // whether the current round asks
  bool fast_ = false;
};

}  // namespace weft::link
