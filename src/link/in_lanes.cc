#include "link/in_lanes.h"

#include <utility>

namespace weft::link {

Result<void> InLane::open(const OpenLane& request) {
  Result<std::shared_ptr<LanePort>> port =
      lanes_.device_.ports.forLane(Direction::Inbound, request.nic, lanes_.spread_ + name_.index);
  if (!port) return failure(port.error());
  const Result<fabric::Route> sender = (*port)->port().addRoute(request.sender);
  if (!sender) return failure(sender.error());
  port_ = std::move(*port);
  port_->admit(*this);
  sender_ = *sender;
  return {};
}

void InLane::onFence(bool clean) {
  if (retired_) lanes_.device_.ports.reinstate(*std::exchange(retired_, std::nullopt));
  if (!port_) return;
  const std::shared_ptr<LanePort> port = std::move(port_);
  unlink();
  // Without failover there are receives posted on the port, which only closing takes back.
  if (clean && lanes_.device_.ports.areShared() && lanes_.device_.failover) {
    port->port().removeRoute(sender_);
    return;
  }
  port->close();
  lanes_.observer_->onLaneClosed(name_);
}

void InLane::onEvicted(const fabric::Address& address) {
  port_.reset();
  retired_ = address;
  lanes_.device_.ports.retire(address);
  lanes_.channel_.send(LaneLost{name_, {}});
  lanes_.observer_->onLaneClosed(name_);
}

InLane* InLanes::firstOpen() const {
  for (const auto& lane : lanes_) {
    if (lane->port_ && lane->port_->isOpen()) return lane.get();
  }
  return nullptr;
}

bool InLanes::onOpen(const OpenLane& message) {
  while (lanes_.size() <= message.lane.index) lanes_.push_back(std::make_unique<InLane>(*this));
  InLane& lane = *lanes_[message.lane.index];
  if (message.nic >= device_.nics.size() || lane.port_ || lane.retired_) return false;
  lane.name_ = message.lane;
  if (message.extra && !device_.setup.domain->hasPortsToSpare()) {
    channel_.send(LaneLost{message.lane, {}});
    return true;
  }
  if (const Result<void> opened = lane.open(message); !opened) {
    channel_.send(LaneLost{message.lane, opened.error().message.substr(0, kMaxReasonBytes)});
    return true;
  }
  channel_.send(LaneReady{message.lane, lane.port().address()});
  peer_.wake();
  return true;
}

bool InLanes::onFence(const FenceLane& message) {
  if (message.lane.index >= lanes_.size() || lanes_[message.lane.index]->name_ != message.lane) return false;
  lanes_[message.lane.index]->onFence(message.clean);
  return true;
}

void InLanes::fenceAll() {
  for (const auto& lane : lanes_) {
    if (const std::shared_ptr<LanePort> port = lane->port_) port->close();
  }
}

// Cancelling the receives has closed every port through which something could land. One that is still open has no
// grant of this peer's behind it, so if others share it, it can stay.
void InLanes::abandon(bool peerIsGone) {
  if (!device_.ports.areShared()) fenceAll();
  for (const auto& lane : lanes_) {
    if (lane->port_ && lane->port_->isOpen()) lane->port().removeRoute(lane->sender_);
    if (lane->retired_ && peerIsGone) device_.ports.reinstate(*lane->retired_);
  }
  lanes_.clear();
}

}  // namespace weft::link
