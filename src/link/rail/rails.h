// The health of the rails to one peer: decides from heartbeats and carrier which of them answer. RailTester
// judges those that do.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "link/rail/control_paths.h"
#include "link/rail/heartbeats.h"
#include "link/rail/path_search.h"
#include "link/rail/rail_tester.h"

namespace weft::link {

class Rails {
 public:
  Rails(DeviceState& device, PeerBase& peer) : device_(device), peer_(peer) {}

  // `remote` outlives this object.
  void open(const PeerInfo& own, const PeerInfo& remote);

  [[nodiscard]] RailTable& table() { return table_; }
  [[nodiscard]] const RailTable& table() const { return table_; }
  [[nodiscard]] Heartbeats& heartbeats() { return heartbeats_; }
  [[nodiscard]] const Heartbeats& heartbeats() const { return heartbeats_; }
  [[nodiscard]] ControlPaths& controlPaths() { return controlPaths_; }
  [[nodiscard]] RailTester& tester() { return tester_; }
  [[nodiscard]] const RailTester& tester() const { return tester_; }
  [[nodiscard]] const RailHistory& history() const { return history_; }
  // Whether the rails that should carry the traffic have answered once or been skipped. Traffic waits for that.
  [[nodiscard]] bool ready() const { return ready_; }

  // Heartbeats can queue behind data for long, but then that data shows that the rail and the peer are alive.
  void noteDelivery(size_t rail, size_t bytes) {
    table_.counters(rail).deliveredBytes += bytes;
    heartbeats_.monitor().noteDelivery(rail, device_.now());
    heartbeats_.noteSignOfLife();
  }
  void onHeartbeat(const Heartbeat& heartbeat);
  // The rails on which the peer has had damaged control packets since the last call.
  RailMask takeDamaged() { return std::exchange(damaged_, {}); }
  [[nodiscard]] bool hasNews() const { return table_.hasLostAny() || damaged_.any(); }
  void onControlAddresses(const ControlAddresses& addresses);
  void onControlEndpointReplaced(size_t nic);
  // For a peer that has failed, before its comms do.
  void abandon();

  // `stalledFor` is how long data for the peer has been waiting without any of it arriving.
  void tick(HeartbeatRate rate, Time stalledFor);
  // Sends what is due.
  void service(const PacketHeader& header) {
    if (tester_.isTesting()) tester_.advance(header);
    if (heartbeats_.hasUnsent()) heartbeats_.sendUnsent(controlPaths_, header);
  }

 private:
  void readReports(const Heartbeat& heartbeat);
  [[nodiscard]] bool hasCarrier(size_t rail) const;
  void takeDownFailedRails();
  void takeDownWithoutCarrier();
  void takeDown(size_t rail, RailState to);
  void onAnswer(size_t rail);
  void attendToSilentRails(bool isStalled);
  void wakeDormantRails(bool isStalled);
  void reopen(size_t rail);
  void startOver(size_t rail);
  void noteDeadConnection(size_t nic);
  [[nodiscard]] bool waitsFor(size_t rail) const;
  void skipStragglers();

  DeviceState& device_;
  PeerBase& peer_;
  RailTable table_{device_, peer_};
  ControlPaths controlPaths_{device_, table_};
  Heartbeats heartbeats_{device_, peer_, table_};
  PathSearch search_{device_, table_};
  RailHistory history_{device_, peer_, table_};
  RailTester tester_{device_, peer_, table_, controlPaths_, heartbeats_, history_};
  std::array<uint32_t, kMaxRails> damagedPackets_{};         // as the peer last reported them
  std::array<uint8_t, fabric::kMaxNics> abandonedByPeer_{};  // by our NIC
  RailMask damaged_;
  RailMask withoutCarrier_;
  std::array<uint64_t, kMaxRails> staleUpTo_{};  // an echo of this round or an earlier one does not bring the rail up
  Time answeringSince_{};                        // when a rail last answered with no other answering
  Time anyUpAt_{};
  bool ready_ = false;
};

}  // namespace weft::link
