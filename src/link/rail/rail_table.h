// The rails from this device to one peer: which NICs each joins, what state it is in, and which are in use.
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
#include <utility>
#include <vector>

#include "link/peer_base.h"
#include "link/rail/pairing.h"
#include "link/rail/rail_fault.h"
#include "stats/counters.h"

namespace weft::link {

using RailMask = std::bitset<kMaxRails>;

enum class RailState : uint8_t {
  Dormant,     // it has not been tried, to save descriptors; leads to Connecting
  Connecting,  // it has never answered; leads to Up or Skipped
  Skipped,     // it has never answered, while others have; leads to Suspect
  Up,          // leads to any of the next three
  Suspect,     // it answers heartbeats, but has to pass a RailTest; leads to Up, or to the next two
  Silent,      // all rails have stopped answering, so the peer itself may be the cause; leads to Suspect or Down
  Down,        // it has stopped answering, while others do answer; leads to Suspect
};

// The sizes of packets that a Suspect rail is known to pass.
enum class Passes : uint8_t { Unknown, SmallPackets, AllSizes };

// When no rail has answered for this long, all become Silent.
inline constexpr Time kTotalSilence = 1s;

class RailTable {
 public:
  RailTable(const DeviceState& device, PeerBase& peer) : device_(device), peer_(peer) {}

  // Pairs our NICs with the peer's, or fails the peer if none can be. `remote` outlives this object.
  void plan(const PeerInfo& own, const PeerInfo& remote);

  [[nodiscard]] const PeerInfo& remote() const { return *remote_; }
  [[nodiscard]] const ControlAddresses& controlAddresses() const { return controlAddresses_; }
  void setControlAddresses(const ControlAddresses& addresses) { controlAddresses_ = addresses; }
  [[nodiscard]] size_t count() const { return paths_.size(); }
  [[nodiscard]] const Path& path(size_t rail) const { return paths_[rail]; }
  [[nodiscard]] std::span<Path> paths() { return paths_; }
  [[nodiscard]] uint32_t speedMbps(size_t rail) const;
  // Whether a rail to that address, or any rail, has ever answered.
  [[nodiscard]] bool hasReached(const base::IpAddress& address) const;
  [[nodiscard]] bool hasReachedAny() const;
  // False if the peer is this device, or the kernel delivers to it without any link.
  [[nodiscard]] bool leavesHost() const { return leavesHost_; }

  // ---- Health.

  void setState(size_t rail, RailState to);
  [[nodiscard]] RailState state(size_t rail) const { return rails_[rail].state; }
  [[nodiscard]] Time changedAt(size_t rail) const { return rails_[rail].changedAt; }
  [[nodiscard]] bool isUp(size_t rail) const { return state(rail) == RailState::Up; }
  [[nodiscard]] bool answers(size_t rail) const { return isUp(rail) || state(rail) == RailState::Suspect; }
  // It was only a guess, and has been skipped.
  [[nodiscard]] bool isUnlikely(size_t rail) const {
    return state(rail) == RailState::Skipped && !paths_[rail].expected;
  }
  // Dormant and unlikely rails aside.
  [[nodiscard]] bool allUp() const;
  [[nodiscard]] bool anyUp() const;
  // The latest fault found, until the rail is up again.
  [[nodiscard]] RailFault fault(size_t rail) const { return rails_[rail].fault; }
  void setFault(size_t rail, RailFault fault);
  // The same with its details, once it is certain.
  [[nodiscard]] const Finding& finding(size_t rail) const { return rails_[rail].finding; }
  void setFinding(size_t rail, const Finding& finding) { rails_[rail].finding = finding; }
  // Whether it has failed by itself, and not together with all others, since it was last up.
  [[nodiscard]] bool isBlamed(size_t rail) const { return rails_[rail].isBlamed; }
  [[nodiscard]] Passes passes(size_t rail) const { return rails_[rail].passes; }
  void setPasses(size_t rail, Passes passes);
  // It has passed its test and only waits out its hold-down, so it is preferred to rails that are faulty now.
  void setHeldDown(size_t rail, bool isHeldDown);
  // The fault that the peer has found in its own direction.
  [[nodiscard]] RailFault faultAtPeer(size_t rail) const { return rails_[rail].faultAtPeer; }
  // Null if the peer does not blame the rail.
  void setFaultAtPeer(size_t rail, const FaultyRail* report);
  // The other direction is dead, and an RDMA NIC needs it for its acknowledgements. What we send on such a rail
  // arrives, but never completes, and so fills a send queue that other rails need.
  [[nodiscard]] bool isOneWay(size_t rail) const { return rails_[rail].isOneWay; }
  // The rate of its lanes, in bytes per second; zero if unknown.
  [[nodiscard]] double rate(size_t rail) const { return rails_[rail].rate; }
  void noteRate(size_t rail, double bytesPerSecond) {
    rails_[rail].rate = bytesPerSecond;
    rails_[rail].rateNotedAt = device_.now();
  }
  [[nodiscard]] Time rateNotedAt(size_t rail) const { return rails_[rail].rateNotedAt; }

  // ---- Use. The soundest rails carry the traffic, and of those only the ones of the best tier.

  // Call at each tick; all changes above call it too.
  void chooseRails();
  [[nodiscard]] bool isInUse(size_t rail) const { return inUse_[rail]; }
  // Whether some other rail could carry the traffic.
  [[nodiscard]] bool hasAlternativeTo(size_t rail) const;
  // What was in flight on these rails must be sent again.
  [[nodiscard]] bool hasLostAny() const { return lost_.any(); }
  RailMask takeLost() { return std::exchange(lost_, {}); }

  // The rail that carries the control channel, if any is in use.
  [[nodiscard]] std::optional<size_t> controlRail() const { return controlRail_; }
  [[nodiscard]] bool mayDropLargePackets() const { return mayDropLargePackets_; }  // the rails in use
  // The control channel takes the first rail in use from this one on.
  void preferForControl(size_t rail);
  // It keeps off that rail if it can.
  void avoidForControl(size_t rail, bool avoids);
  [[nodiscard]] bool avoidsAny() const { return avoided_.any(); }
  // The control rail, or during an outage one that has worked before.
  [[nodiscard]] size_t likeliest() const;

  // ---- For messages and counters.

  // Why the last endpoint for a rail could not be opened; empty if it could.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  void setObstacle(std::string obstacle) { obstacle_ = std::move(obstacle); }
  [[nodiscard]] std::string describe(size_t rail) const;
  [[nodiscard]] std::string describeAll() const;
  [[nodiscard]] stats::RailCounters& counters(size_t rail) { return rails_[rail].counters; }
  void measure(size_t rail, stats::Rail& into) const;

 private:
  // Best first.
  enum class Soundness : uint8_t { Sound, BlamedByPeer, HeldDown, Doubtful, Corrupting, MayDropLargePackets, Unusable };

  struct Rail {
    RailState state = RailState::Connecting;
    RailFault fault = RailFault::None;
    RailFault faultAtPeer = RailFault::None;
    bool isBlamed = false;
    bool isBlamedByPeer = false;
    bool isOneWay = false;
    bool isHeldDown = false;
    Finding finding;
    Passes passes = Passes::Unknown;
    Time changedAt{};
    double rate = 0;
    Time rateNotedAt{};
    stats::RailCounters counters;
  };

  void leaveMostDormant();
  void spreadControl(uint64_t turn);
  [[nodiscard]] Soundness soundness(size_t rail) const;
  void chooseControlRail();

  const DeviceState& device_;
  PeerBase& peer_;
  const PeerInfo* remote_ = nullptr;
  ControlAddresses controlAddresses_;
  std::vector<Path> paths_;
  std::array<Rail, kMaxRails> rails_;
  RailMask inUse_;
  RailMask lost_;
  RailMask avoided_;
  size_t preferredForControl_ = 0;
  std::optional<size_t> controlRail_;
  bool mayDropLargePackets_ = false;
  bool leavesHost_ = true;
  std::string obstacle_;
};

}  // namespace weft::link
