// The rails from this device to one peer: which NICs each joins, and what state it is in.
//
// Each side keeps its own rails and judges only its own direction, so the two never have to agree.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "link/peer_base.h"
#include "link/rail/pairing.h"
#include "stats/counters.h"

namespace weft::link {

using RailMask = std::bitset<kMaxRails>;

// Any state but Up leads to Up when a heartbeat is echoed. Skipped and Down have been warned of.
enum class RailState : uint8_t {
  Connecting,  // it has never answered; leads to Skipped
  Skipped,     // it has never answered, while others have
  Up,          // leads to Silent or Down
  Silent,      // all rails have stopped answering, so the peer itself may be the cause; leads to Down
  Down,        // it has stopped answering, while others do answer
};

// When no rail has answered for this long, all become Silent.
inline constexpr Time kTotalSilence = 1s;

class RailTable {
 public:
  RailTable(const DeviceState& device, PeerBase& peer) : device_(device), peer_(peer) {}

  // Pairs our NICs with the peer's, or fails the peer if none can be. `remote` outlives this object.
  void plan(const PeerInfo& remote);
  void setState(size_t rail, RailState to);

  [[nodiscard]] const PeerInfo& remote() const { return *remote_; }
  [[nodiscard]] size_t count() const { return paths_.size(); }
  [[nodiscard]] const Path& path(size_t rail) const { return paths_[rail]; }
  [[nodiscard]] std::span<Path> paths() { return paths_; }
  [[nodiscard]] RailState state(size_t rail) const { return rails_[rail].state; }
  [[nodiscard]] bool isUp(size_t rail) const { return state(rail) == RailState::Up; }
  [[nodiscard]] bool allUp() const;
  [[nodiscard]] Time changedAt(size_t rail) const { return rails_[rail].changedAt; }
  [[nodiscard]] uint32_t speedMbps(size_t rail) const;
  // Whether a rail to that address, or any rail, has ever answered.
  [[nodiscard]] bool hasReached(const base::IpAddress& address) const;
  [[nodiscard]] bool hasReachedAny() const;

  // The rail that carries the control channel, if any is up.
  [[nodiscard]] std::optional<size_t> controlRail() const { return controlRail_; }
  void chooseControlRail();
  // The control rail, or during an outage one that has worked before.
  [[nodiscard]] size_t likeliest() const;
  void noteRate(size_t rail, double bytesPerSecond) { rails_[rail].rate = bytesPerSecond; }

  // Why the last endpoint for a rail could not be opened; empty if it could.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  void setObstacle(std::string obstacle) { obstacle_ = std::move(obstacle); }
  [[nodiscard]] std::string describe(size_t rail) const;
  [[nodiscard]] std::string describeAll() const;
  [[nodiscard]] stats::RailCounters& counters(size_t rail) { return rails_[rail].counters; }
  void measure(size_t rail, stats::Rail& into) const;

 private:
  struct Rail {
    RailState state = RailState::Connecting;
    Time changedAt{};  // when it last became usable or unusable
    double rate = 0;   // of its first lane, in bytes per second; zero if unknown
    stats::RailCounters counters;
  };

  void logChange(size_t rail, RailState from, RailState to) const;

  const DeviceState& device_;
  PeerBase& peer_;
  const PeerInfo* remote_ = nullptr;
  std::vector<Path> paths_;
  std::array<Rail, kMaxRails> rails_;
  std::optional<size_t> controlRail_;
  std::string obstacle_;
};

}  // namespace weft::link
