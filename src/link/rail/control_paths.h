// The control path of each of a peer's rails, and how one that does not work is replaced.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "link/rail/control_path.h"
#include "link/rail/rail_table.h"

namespace weft::link {

// A TCP connection that gets no answer backs off for minutes, so a rail that does not answer gets a new one this often.
inline constexpr Time kReopenInterval = 2s;

class ControlPaths {
 public:
  ControlPaths(DeviceState& device, RailTable& rails) : device_(device), rails_(rails) {}

  [[nodiscard]] ControlPath& operator[](size_t rail) { return paths_[rail]; }

  Result<void> openAll();
  // For a rail that does not answer. Where endpoints are cheap, reopening gives it an endpoint, and so a connection, of
  // its own.
  [[nodiscard]] bool isDueToReopen(size_t rail) const;
  void reopen(size_t rail);
  // Nobody reopens the rails of a peer that is idle, so a connection that may have died is closed instead. False if the
  // rail has none. It stays closed until it is reopened.
  bool closeIfUnanswered(size_t rail);
  // Gives `path` a connection of its own on that rail. False where that would cost too much.
  bool openSeparately(ControlPath& path, size_t rail);
  // Packets were lost on a connection that we no longer use, and its other end may never learn that it is dead.
  void noteAbandoned(size_t rail);
  [[nodiscard]] const auto& abandoned() const { return abandoned_; }  // see Heartbeat
  // One of the rail's two control endpoints has been replaced.
  void onEndpointReplaced(size_t rail);
  // For shared endpoints. `lastHeardAt` is when the peer's last heartbeat came.
  void replaceCloggedEndpoints(Time lastHeardAt);

  // ---- When descriptors are short.

  void setPeersSupply(fabric::Supply supply) { peersSupply_ = supply; }
  // The worse of the two ends'.
  [[nodiscard]] fabric::Supply supply() const { return std::max(peersSupply_, device_.setup.domain->endpointSupply()); }
  // One of the peer's heartbeats has come that way.
  void noteHeard(size_t rail) { heardAt_[rail] = device_.now(); }
  // The rails to a peer that is cut off take turns at having an endpoint of their own. Returns the rail whose turn has
  // just begun, which should be reopened.
  std::optional<size_t> passTurn(bool isStalled);

 private:
  [[nodiscard]] Time reopenInterval() const;
  [[nodiscard]] bool canSpareEndpoint(size_t rail) const;
  [[nodiscard]] bool mayOpenOwn(size_t rail) const;
  Result<void> openShared(size_t rail);
  Result<void> openOwn(ControlPath& path, size_t rail);
  Result<void> open(ControlPath& path, size_t rail, std::shared_ptr<TxEndpoint> tx);

  DeviceState& device_;
  RailTable& rails_;
  std::array<ControlPath, kMaxRails> paths_;
  std::array<Time, kMaxRails> openedAt_{};
  std::array<Time, kMaxRails> replacedAt_{};  // when this peer last had the sending endpoint of the rail replaced
  std::array<Time, kMaxRails> heardAt_{};
  std::array<Time, kMaxRails> turnAt_{};
  std::optional<size_t> turn_;
  decltype(Heartbeat::abandoned) abandoned_;
  int64_t endpointsReplaced_ = 0;
  fabric::Supply peersSupply_ = fabric::Supply::Plenty;
};

}  // namespace weft::link
