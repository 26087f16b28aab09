// When rounds of heartbeats go to one peer, and what we have heard from it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "link/rail/control_paths.h"
#include "link/rail/rail_monitor.h"
#include "link/rail/rail_table.h"

namespace weft::link {

// How often we ask the peer to answer.
enum class ProbeRate : uint8_t {
  Off,   // no comm is open: only answer the peer
  Idle,  // nothing is in flight
  Busy,  // something is in flight
};

class Heartbeats {
 public:
  Heartbeats(DeviceState& device, PeerBase& peer, const RailTable& rails)
      : device_(device), peer_(peer), rails_(rails) {}

  [[nodiscard]] RailMonitor& monitor() { return monitor_; }
  [[nodiscard]] const RailMonitor& monitor() const { return monitor_; }
  // For how long we have been waiting for an answer without any sign of life.
  [[nodiscard]] Time silence() const { return silentSince_ ? device_.now() - *silentSince_ : Time{}; }
  [[nodiscard]] Time lastHeardAt() const { return lastHeardAt_; }
  // Whether the peer has lately been trying to bring one of its rails up.
  [[nodiscard]] bool peerIsProbing() const { return device_.now() - probeHeardAt_ < kProbeInterval; }
  [[nodiscard]] bool isFast() const { return fast_; }
  [[nodiscard]] bool hasUnsent() const { return unsent_.any(); }
  // Neither side waits for a heartbeat.
  [[nodiscard]] bool isIdle() const { return !fast_ && !answerDue_ && !silentSince_ && !hasUnsent(); }

  void noteSignOfLife() {
    if (silentSince_) silentSince_ = device_.now();
  }
  // Takes the echoes of the peer's heartbeat, and answers it if it asks for that.
  void onHeartbeat(const Heartbeat& heartbeat);
  // Starts a round if one is due.
  void tick(ProbeRate rate);
  void startRound(bool asking);
  void askSoon() { askedAt_ = {}; }
  void sendUnsent(ControlPaths& paths, const PacketHeader& header);

 private:
  [[nodiscard]] Time idleInterval() const;
  void queueOnAllRails();

  DeviceState& device_;
  PeerBase& peer_;
  const RailTable& rails_;
  RailMonitor monitor_;

  std::array<uint64_t, kMaxRails> heard_{};  // the peer's latest round on each of its rails, which we echo
  Time lastHeardAt_{};
  Time probeHeardAt_{};
  Time peersIdleInterval_{};
  bool answerDue_ = false;

  Time roundAt_{};
  Time askedAt_{};                   // the last round that asked for an answer
  std::optional<Time> silentSince_;  // the first of those that has had none
  RailMask unsent_;                  // the rails on which the current round has yet to go out
  bool asking_ = false;              // whether the current round asks
  bool fast_ = false;
};

}  // namespace weft::link
