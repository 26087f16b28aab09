// The health of the rails to one peer: decides from heartbeats when a rail goes down and when it comes back.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "link/rail/control_paths.h"
#include "link/rail/heartbeats.h"
#include "link/rail/path_search.h"
#include "link/rail/rail_table.h"

namespace weft::link {

class Rails {
 public:
  Rails(DeviceState& device, PeerBase& peer) : device_(device), peer_(peer) {}

  // `remote` outlives this object.
  void open(const PeerInfo& remote);

  [[nodiscard]] RailTable& table() { return table_; }
  [[nodiscard]] const RailTable& table() const { return table_; }
  [[nodiscard]] Heartbeats& heartbeats() { return heartbeats_; }
  [[nodiscard]] const Heartbeats& heartbeats() const { return heartbeats_; }
  [[nodiscard]] ControlPaths& controlPaths() { return controlPaths_; }
  // Whether every rail has answered once or been skipped. Traffic waits for that.
  [[nodiscard]] bool ready() const { return ready_; }

  // Heartbeats can queue behind data for long, but then that data shows that the rail and the peer are alive.
  void noteDelivery(size_t rail, size_t bytes) {
    table_.counters(rail).deliveredBytes += bytes;
    heartbeats_.monitor().noteDelivery(rail, device_.now());
    heartbeats_.noteSignOfLife();
  }
  void onHeartbeat(const Heartbeat& heartbeat);
  // Returns the rails that have just ceased to be up.
  RailMask tick(ProbeRate rate);

 private:
  RailMask takeDownFailedRails();
  void bringUp(size_t rail);
  void probeOtherRails();
  void probe(size_t rail);
  void startOver(size_t rail);
  void skipStragglers();

  DeviceState& device_;
  PeerBase& peer_;
  RailTable table_{device_, peer_};
  ControlPaths controlPaths_{device_, table_};
  Heartbeats heartbeats_{device_, peer_, table_};
  PathSearch search_{device_, table_};
  std::array<uint64_t, kMaxRails> staleUpTo_{};  // an echo of this round or an earlier one does not bring the rail up
  Time answeringSince_{};                        // when a rail last came up with no other up
  bool ready_ = false;
};

}  // namespace weft::link
