#include "link/lane/in_lanes.h"

#include <utility>

namespace weft::link {

Result<void> InLane::open(const OpenLane& request) {
  Result<std::shared_ptr<LaneEndpoint>> endpoint =
      lanes_.device_.endpoints.forLane(Direction::Inbound, request.nic, lanes_.spread_ + name_.index);
  if (!endpoint) return failure(endpoint.error());
  const Result<fabric::PeerAddr> sender = (*endpoint)->endpoint().insertAddress(request.sender);
  if (!sender) return failure(sender.error());
  endpoint_ = std::move(*endpoint);
  endpoint_->admit(*this);
  sender_ = *sender;
  return {};
}

void InLane::onFence(bool clean) {
  if (retired_) lanes_.device_.endpoints.reinstate(*std::exchange(retired_, std::nullopt));
  if (!endpoint_) return;
  const std::shared_ptr<LaneEndpoint> endpoint = std::move(endpoint_);
  unlink();
  // Without failover there are receives posted on the endpoint, which only closing takes back.
  if (clean && lanes_.device_.endpoints.areShared() && lanes_.device_.failover) {
    endpoint->endpoint().removeAddress(sender_);
    return;
  }
  endpoint->close();
  lanes_.observer_->onLaneClosed(name_);
}

void InLane::onEndpointClosed(const fabric::Address& address) {
  endpoint_.reset();
  retired_ = address;
  lanes_.device_.endpoints.retire(address);
  lanes_.channel_.send(LaneLost{name_, {}});
  lanes_.observer_->onLaneClosed(name_);
}

InLane* InLanes::firstOpen() const {
  for (const auto& lane : lanes_) {
    if (lane->endpoint_ && lane->endpoint_->isOpen()) return lane.get();
  }
  return nullptr;
}

bool InLanes::onOpen(const OpenLane& message) {
  while (lanes_.size() <= message.lane.index) lanes_.push_back(std::make_unique<InLane>(*this));
  InLane& lane = *lanes_[message.lane.index];
  if (message.nic >= device_.nics.size() || lane.endpoint_ || lane.retired_) return false;
  lane.name_ = message.lane;
  if (message.extra && !device_.setup.domain->hasEndpointsToSpare()) {
    channel_.send(LaneLost{message.lane, {}});
    return true;
  }
  if (const Result<void> opened = lane.open(message); !opened) {
    channel_.send(LaneLost{message.lane, opened.error().message.substr(0, kMaxReasonBytes)});
    return true;
  }
  channel_.send(LaneReady{message.lane, lane.endpoint().address()});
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
    if (const std::shared_ptr<LaneEndpoint> endpoint = lane->endpoint_) endpoint->close();
  }
}

// Cancelling the receives has closed every endpoint through which something could land. One that is still open has no
// grant of this peer's behind it, so if others share it, it can stay.
void InLanes::abandon(bool peerIsGone) {
  if (!device_.endpoints.areShared()) fenceAll();
  for (const auto& lane : lanes_) {
    if (lane->endpoint_ && lane->endpoint_->isOpen()) lane->endpoint().removeAddress(lane->sender_);
    if (lane->retired_ && peerIsGone) device_.endpoints.reinstate(*lane->retired_);
  }
  lanes_.clear();
}

}  // namespace weft::link
