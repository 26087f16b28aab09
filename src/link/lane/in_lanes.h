// The lanes on which one peer sends bulk data to this device. Closing their endpoints is the only way to be sure that
// nothing more lands: not the sender's word, an error, a timeout or the end of a registration.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "link/control/control_channel.h"
#include "link/device.h"
#include "link/endpoints.h"

namespace weft::link {

class InLaneObserver : public Interface {
 public:
  // Nothing more lands from that lane. Notices of what did land may still be queued, or may be lost.
  virtual void onLaneClosed(const LaneName& lane) = 0;
};

class InLanes;

class InLane final : private EndpointUser {
 public:
  explicit InLane(InLanes& lanes) : lanes_(lanes) {}

  [[nodiscard]] const LaneName& name() const { return name_; }
  [[nodiscard]] fabric::Endpoint& endpoint() const { return endpoint_->endpoint(); }
  [[nodiscard]] size_t domain() const { return endpoint_->domain(); }

 private:
  friend class InLanes;

  Result<void> open(const OpenLane& request);
  void onFence(bool clean);
  void onEndpointClosed(const fabric::Address& address) override;

  InLanes& lanes_;
  LaneName name_;
  std::shared_ptr<LaneEndpoint> endpoint_;
  fabric::PeerAddr sender_ = 0;  // some providers take writes only from addresses that they know
  std::optional<fabric::Address> retired_;
};

class InLanes {
 public:
  InLanes(Device& device, PeerBase& peer, ControlChannel& channel, size_t spread)
      : device_(device), peer_(peer), channel_(channel), spread_(spread) {}

  void observe(InLaneObserver& observer) { observer_ = &observer; }

  // Null if none is open.
  [[nodiscard]] InLane* firstOpen() const;

  bool onOpen(const OpenLane& message);
  bool onFence(const FenceLane& message);

  // On return nothing more lands from this peer, until it has heard all that the channel holds by the next poll.
  void fenceAll();
  // For a peer that has failed and whose receives have been cancelled. Unless it is gone, it may wake up and write.
  void abandon(bool peerIsGone);

 private:
  friend class InLane;

  Device& device_;
  PeerBase& peer_;
  ControlChannel& channel_;
  size_t spread_;
  InLaneObserver* observer_ = nullptr;
  std::vector<std::unique_ptr<InLane>> lanes_;
};

}  // namespace weft::link
