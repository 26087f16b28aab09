#include "link/lane/in_lanes.h"

#include <algorithm>
#include <utility>

#include "base/try.h"

namespace weft::link {

Result<void> InLane::open(const OpenLane& request) {
  std::shared_ptr<LaneEndpoint> endpoint =
      WEFT_TRY(lanes_.device_.endpoints.forLane(Direction::Inbound, request.nic, lanes_.firstWorker_ + request.worker));
  sender_ = WEFT_TRY(endpoint->get().insertAddress(request.sender));
  endpoint_ = std::move(endpoint);
  endpoint_->addUser(*this);
  lanes_.nicsUsed_ |= fabric::nicBit(request.nic);
  return {};
}

void InLane::onClose(bool clean) {
  if (retired_) lanes_.device_.endpoints.reinstate(*std::exchange(retired_, std::nullopt));
  if (!endpoint_) return;
  const std::shared_ptr<LaneEndpoint> endpoint = std::move(endpoint_);
  unlink();
  // A lane with posts pending was open at its sender.
  if (!clean) endpoint->get().markKnownTo(sender_);
  // Only closing the endpoint cancels receives that are posted on it.
  if (clean && lanes_.device_.endpoints.areShared() && !lanes_.device_.postsReceives) {
    endpoint->get().removeAddress(sender_);
  } else if (lanes_.device_.postsReceives || endpoint->isQuickToClose()) {
    endpoint->close();
  } else if (toFence_ != endpoint) {
    finishFence();
    toFence_ = endpoint;
  }
  // Even if the endpoint stays open: another lane's fence may close it before this lane's immediate data is read.
  lanes_.tellClientsOfClose();
}

void InLane::finishFence() {
  if (!toFence_) return;
  std::exchange(toFence_, nullptr)->close();
  lanes_.tellClientsOfClose();
}

void InLane::onEndpointClosed(const fabric::Address& address) {
  endpoint_.reset();
  retired_ = address;
  lanes_.device_.endpoints.retire(address);
  lanes_.channel_.send(LaneLost{id_, {}});
  lanes_.tellClientsOfClose();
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
  lane.id_ = message.lane;
  if (message.extra && device_.setup.domain->endpointSupply() != fabric::Supply::Plenty) {
    channel_.send(LaneLost{message.lane, {}});
    return true;
  }
  if (const Result<void> opened = lane.open(message); !opened) {
    channel_.send(LaneLost{message.lane, opened.error().message.substr(0, kMaxReasonBytes)});
    return true;
  }
  channel_.send(LaneReady{message.lane, lane.endpoint().address()});
  lane.readySequence_ = channel_.latestSequence();
  peer_.wake();
  return true;
}

bool InLanes::onClose(const CloseLane& message) {
  if (message.lane.index >= lanes_.size() || lanes_[message.lane.index]->id_ != message.lane) return false;
  lanes_[message.lane.index]->onClose(message.clean);
  return true;
}

// Asking an endpoint may start its wait, so all are asked, and their waits overlap.
bool InLanes::isQuickToFence() const {
  bool isQuick = true;
  for (const auto& lane : lanes_) {
    if (lane->endpoint_) isQuick &= lane->endpoint_->isQuickToClose();
    if (lane->toFence_) isQuick &= lane->toFence_->isQuickToClose();
  }
  return isQuick;
}

bool InLanes::isFencing() const {
  return std::ranges::any_of(lanes_, [](const auto& lane) { return lane->toFence_ != nullptr; });
}

void InLanes::finishFences() {
  for (const auto& lane : lanes_) lane->finishFence();
}

void InLanes::tick() {
  for (const auto& lane : lanes_) {
    if (lane->endpoint_ && lane->readySequence_ && channel_.isAcknowledged(*lane->readySequence_)) {
      lane->readySequence_.reset();
      lane->endpoint().markKnownTo(lane->sender_);
    }
    if (lane->toFence_ && lane->toFence_->isQuickToClose()) lane->finishFence();
  }
}

void InLanes::fenceAll() {
  finishFences();
  for (const auto& lane : lanes_) {
    if (const std::shared_ptr<LaneEndpoint> endpoint = lane->endpoint_) endpoint->close();
  }
  WEFT_ASSERT(firstOpen() == nullptr, "no lane is open after a fence");
}

void InLanes::catchUp() {
  for (fabric::Domain* domain : device_.endpoints.laneDomains()) domain->catchUp();
}

void InLanes::tellClientsOfClose() {
  peer_.forEachClient([](PeerClient& client) { client.onInLaneClosed(); });
}

// Cancelling a granted receive fences. So if an endpoint is still open, this peer has no buffer to write to through it,
// and other peers can go on sharing it. Retired addresses stay so while the peer may live, and wake up and write.
void InLanes::abandon() {
  if (!device_.endpoints.areShared()) fenceAll();
  for (const auto& lane : lanes_) {
    if (lane->endpoint_ && lane->endpoint_->isOpen()) {
      if (peer_.hasExited()) lane->endpoint().markGone(lane->sender_);
      lane->endpoint().removeAddress(lane->sender_);
    }
    if (lane->retired_ && peer_.state() == PeerState::Gone) device_.endpoints.reinstate(*lane->retired_);
  }
  lanes_.clear();
}

}  // namespace weft::link
