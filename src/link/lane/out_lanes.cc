#include "link/lane/out_lanes.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace weft::link {
namespace {

constexpr Time kFirstReopenPause = 2ms;
constexpr unsigned kMostPauseDoublings = 9;
constexpr Time kDeclinedPause = 10s;
// For one connection that hangs while its rail works. It doubles each time it runs out, so that the
// slowest lane gets through. Other faults say nothing about a lane's speed.
constexpr Time kFirstPatience = 2s;
constexpr unsigned kMostPatienceDoublings = 4;
// Posts for a peer that is cut off can fill a shared endpoint's queue for good.
constexpr Time kCloggedByStraysAfter = 400ms;
constexpr Time kShortestDeliveryTimeout = 10s;
constexpr unsigned kFaultsBeforeGivingUp = 6;

Time doubled(Time time, unsigned times, unsigned atMost) { return time * (int64_t{1} << std::min(times, atMost)); }

}  // namespace

OutLane::OutLane(OutLanes& lanes, size_t index, size_t rail)
    : lanes_(lanes), name_{static_cast<uint8_t>(index), kCounterStart}, rail_(rail) {}

void OutLane::want() {
  if (!std::exchange(wanted_, true)) lanes_.openWanted();
}

void OutLane::open() {
  const bool extra = name_.index >= lanes_.rails_.count();
  if (extra && !lanes_.device_.setup.domain->hasEndpointsToSpare()) {
    reopenAt_ = lanes_.device_.now() + kDeclinedPause;
    return;
  }
  const Path& path = lanes_.rails_.path(rail_);
  Result<std::shared_ptr<LaneEndpoint>> endpoint =
      lanes_.device_.endpoints.forLane(Direction::Outbound, path.local, lanes_.spread_ + name_.index);
  if (!endpoint) return lanes_.onCannotOpen(*this, endpoint.error());
  endpoint_ = std::move(*endpoint);
  endpoint_->admit(*this);
  state_ = State::Opening;
  ++name_.epoch;
  lanes_.channel_.send(OpenLane{name_, path.remote, endpoint_->endpoint().address(), extra});
}

void OutLane::onReady(const fabric::Address& receiver) {
  const Result<fabric::PeerAddr> peerAddr = endpoint().insertAddress(receiver);
  if (!peerAddr) return lanes_.onCannotOpen(*this, peerAddr.error());
  peerAddr_ = *peerAddr;
  state_ = State::Open;
  lanes_.peer_.wake();
}

void OutLane::onRefused(fabric::PostResult result) {
  const Time now = lanes_.device_.now();
  if (result != fabric::PostResult::Busy) {
    onFault("the provider refused to send", Pending::Leave);
  } else if (unconfirmed_ == 0 && backoff_.refusedFor(now) > kCloggedByStraysAfter && endpoint_->hasOrphanedPosts()) {
    lanes_.device_.endpoints.cancelOrphanedPosts();
  } else if (unconfirmed_ == 0 && backoff_.refusedFor(now) > patience() && lanes_.device_.failover) {
    losePatience("no connection came about");
  } else {
    backoff_.refused(now);
  }
}

void OutLane::onFailed(int error) { onFault(base::explainErrno(error), Pending::Leave); }

void OutLane::checkProgress() {
  if (unconfirmed_ > 0 && lanes_.device_.now() - progressAt_ > patience()) losePatience("nothing arrives");
}

Time OutLane::patience() const { return doubled(kFirstPatience, timeouts_, kMostPatienceDoublings); }

void OutLane::losePatience(std::string cause) {
  ++timeouts_;
  onFault(std::move(cause), Pending::Recall);
}

void OutLane::onFault(std::string cause, Pending pending) {
  lanes_.lastFault_ = std::move(cause);
  reopenAt_ = lanes_.device_.now() + doubled(kFirstReopenPause, faults_++, kMostPauseDoublings);
  drop(pending);
}

void OutLane::drop(Pending pending) {
  if (std::exchange(state_, State::Closed) == State::Closed) return;
  const bool clean = std::exchange(unconfirmed_, 0) == 0;
  const std::shared_ptr<LaneEndpoint> endpoint = std::move(endpoint_);
  const std::optional<fabric::PeerAddr> peerAddr = std::exchange(peerAddr_, std::nullopt);
  backoff_.reset();
  unlink();
  // Without failover, the receiver may be waiting for this lane before it grants.
  if (lanes_.device_.failover) wanted_ = lanes_.allWanted_ = false;
  lanes_.channel_.send(FenceLane{name_, clean});

  if (!lanes_.device_.endpoints.areShared() || (!clean && pending == Pending::Recall)) {
    endpoint->close();
  } else if (!clean) {
    endpoint->markOrphanedPosts();  // they keep the route, too
  } else if (peerAddr && endpoint->isOpen()) {
    endpoint->endpoint().removeAddress(*peerAddr);
  }
  lanes_.observer_->onLaneDropped(name_.index);
  lanes_.peer_.wake();
}

void OutLane::onEndpointClosed(const fabric::Address& /*address*/) { drop(Pending::Leave); }

void OutLanes::plan(size_t remoteWorkers) {
  const size_t rails = rails_.count();
  if (rails == 0) return;
  const size_t workers = std::clamp(std::max(device_.setup.workers.size(), remoteWorkers), size_t{1}, kMaxWorkers);
  const size_t perRail = device_.endpoints.areShared() ? 1 : (workers + rails - 1) / rails;
  static_assert(kMaxWorkers + kMaxRails <= kMaxLanes);
  for (size_t lane = 0; lane < perRail * rails; ++lane) {
    lanes_.push_back(std::make_unique<OutLane>(*this, lane, lane % rails));
  }
}

void OutLanes::wantEach() {
  allWanted_ = true;
  for (const auto& lane : lanes_) lane->want();
}

template <class Predicate>
bool OutLanes::any(Predicate holds) const {
  return std::any_of(lanes_.begin(), lanes_.end(), [&](const auto& lane) { return holds(*lane); });
}

bool OutLanes::anyOpen() const {
  return any([](const OutLane& lane) { return lane.isOpen(); });
}

bool OutLanes::anyOpening() const {
  return any([](const OutLane& lane) { return lane.state_ == OutLane::State::Opening; });
}

bool OutLanes::anyConnecting() const {
  return any([&](const OutLane& lane) { return lane.backoff_.fresh(device_.now()); });
}

void OutLanes::setBusy(bool busy) {
  if (!busy) busySince_.reset();
  if (busy && !busySince_) busySince_ = device_.now();
}

OutLane* OutLanes::find(const LaneName& name) const {
  if (name.index >= count()) return nullptr;
  OutLane& lane = *lanes_[name.index];
  return lane.name_ == name && lane.state_ != OutLane::State::Closed ? &lane : nullptr;
}

bool OutLanes::onReady(const LaneReady& message) {
  OutLane* lane = find(message.lane);
  if (lane == nullptr) return true;  // dropped meanwhile
  if (lane->isOpen()) return false;
  lane->onReady(message.receiver);
  return true;
}

bool OutLanes::onLost(const LaneLost& message) {
  OutLane* lane = find(message.lane);
  if (lane == nullptr) return true;
  if (message.reason.empty()) {
    if (!lane->isOpen()) lane->reopenAt_ = device_.now() + kDeclinedPause;
    lane->drop(Pending::Leave);
  } else {
    onCannotOpen(*lane, {Status::RemoteError, "the peer reports: " + base::printable(message.reason)});
  }
  return true;
}

void OutLanes::onCannotOpen(OutLane& lane, const Error& error) {
  lane.onFault(error.message, Pending::Leave);
  if (lane.faults_ < kFaultsBeforeGivingUp) return;
  if (!anyOpen()) {
    peer_.fail({error.status, base::format("cannot open a data connection to {}: {}", peer_.name(), error.message)});
  } else if (!std::exchange(shortageReported_, true)) {
    base::warn("traffic to {} is slower than it could be, since a connection on rail {} cannot be opened: {}",
               peer_.name(), rails_.describe(lane.rail_), error.message);
  }
}

// Without failover a lane may wait for its rail, unless its posts take up an endpoint that others need.
void OutLanes::onRailsLost(RailSet rails) {
  if (!device_.failover && !device_.endpoints.areShared()) return;
  for (const auto& lane : lanes_) {
    if (rails.test(lane->rail_)) lane->drop(Pending::Leave);
  }
}

void OutLanes::tick() {
  if (!busy()) return;
  // Silence on the rails has its own timeout.
  if (!rails_.preferred()) busySince_ = device_.now();
  checkDelivery();
  if (!device_.failover) return;
  for (const auto& lane : lanes_) lane->checkProgress();
}

void OutLanes::checkDelivery() {
  const Time timeout = device_.setup.peerTimeout;
  const Time waited = device_.now() - *busySince_;
  if (timeout == Time{} || waited < std::max(timeout, kShortestDeliveryTimeout)) return;
  std::string cause = device_.setup.domain->shortage();
  if (cause.empty()) {
    cause =
        "a firewall that passes only some ports, an MTU too large for the path, or a peer that is out of descriptors "
        "or locked memory (ulimit -n, -l)";
  }
  peer_.fail(
      {Status::RemoteError,
       base::format("{} answers heartbeats on {}, but no data has reached it for {:.0f} s ({}). Likely cause: {}",
                    peer_.name(), rails_.describeAll(), seconds(waited),
                    lastFault_.empty() ? "nothing arrives" : lastFault_, cause)});
}

void OutLanes::openWanted() {
  for (const auto& lane : lanes_) {
    if (lane->wanted_ && lane->state_ == OutLane::State::Closed && rails_.isUp(lane->rail_) &&
        device_.now() >= lane->reopenAt_ && !peer_.failed()) {
      lane->open();
    }
  }
}

void OutLanes::dropAll() {
  for (const auto& lane : lanes_) lane->drop(Pending::Recall);
}

}  // namespace weft::link
