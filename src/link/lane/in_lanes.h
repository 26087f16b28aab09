// The lanes on which one peer sends bulk data to this device. Closing their endpoints, which is called a fence, is the
// only way to be sure that nothing more lands. An error, a timeout or the end of a registration proves nothing.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "link/control/control_channel.h"
#include "link/endpoints.h"

namespace weft::link {

class InLanes;

class InLane final : private EndpointUser {
 public:
  explicit InLane(InLanes& lanes) : lanes_(lanes) {}

  [[nodiscard]] const LaneId& id() const { return id_; }
  [[nodiscard]] fabric::Endpoint& endpoint() const { return endpoint_->get(); }
  [[nodiscard]] fabric::PeerAddr sender() const { return sender_; }
  [[nodiscard]] size_t domain() const { return endpoint_->domain(); }

 private:
  friend class InLanes;

  Result<void> open(const OpenLane& request);
  void onClose(bool clean);
  void onEndpointClosed(const fabric::Address& address) override;
  void finishFence();

  InLanes& lanes_;
  LaneId id_;
  std::shared_ptr<LaneEndpoint> endpoint_;
  std::shared_ptr<LaneEndpoint> toFence_;   // see InLanes::isFencing
  fabric::PeerAddr sender_ = 0;             // some providers take writes only from addresses that they know
  std::optional<uint64_t> readySequence_;   // of our LaneReady, until it is acknowledged
  std::optional<fabric::Address> retired_;  // of the endpoint that we closed, until the sender's CloseLane comes
};

class InLanes {
 public:
  InLanes(DeviceState& device, PeerBase& peer, ControlChannel& channel, size_t firstWorker)
      : device_(device), peer_(peer), channel_(channel), firstWorker_(firstWorker) {}

  // Null if none is open.
  [[nodiscard]] InLane* firstOpen() const;
  // Closes every lane, so that no write under way can land. The peer may open new lanes and write again, but only after
  // it has read every control message that we queue before the next poll. So queue the one that tells it not to.
  void fenceAll();
  // Whether that would return without waiting for the NIC. Polls make it so.
  [[nodiscard]] bool isQuickToFence() const;
  // A fence that the peer has asked for is put off for as long as it would wait for the NIC, since the whole device
  // would wait too. Until then the writes of that lane can still land.
  [[nodiscard]] bool isFencing() const;
  // Ends that now, however long it takes.
  void finishFences();
  // Our NICs on which a lane has ever been open.
  [[nodiscard]] fabric::NicSet nicsUsed() const { return nicsUsed_; }
  // See fabric::Domain::holds. Where endpoints close late, a fence stops only remote writes at once.
  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const { return device_.setup.domain->holds(bytes); }
  // See fabric::Domain::catchUp.
  void catchUp();

 private:
  friend class InLane;
  friend class Peer;

  bool onOpen(const OpenLane& message);
  bool onClose(const CloseLane& message);
  // For a peer that has failed, and whose receives have been cancelled.
  void abandon();
  void tick();
  void tellClientsOfClose();

  DeviceState& device_;
  PeerBase& peer_;
  ControlChannel& channel_;
  size_t firstWorker_;
  fabric::NicSet nicsUsed_ = 0;
  std::vector<std::unique_ptr<InLane>> lanes_;
};

}  // namespace weft::link
