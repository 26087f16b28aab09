#include "link/lane/out_lanes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/log.h"

namespace weft::link {
namespace {

constexpr Time kDeclinedPause = 10s;
// For one connection that hangs while its rail works. It doubles each time that it runs out, so that even the slowest
// lane gets through.
constexpr Time kFirstTimeout = 2s;
constexpr Time kLongestTimeout = 32s;
// Without another rail, a fence gains little over the NIC's own retransmissions.
constexpr int kRetransmissionsOnTheLastRail = 3;
// Orphaned posts for a peer that is cut off can fill a shared endpoint's queue for good.
constexpr Time kCloggedByOrphansAfter = 400ms;
constexpr Time kRefusalIsStaleAfter = 150ms;
constexpr int kGapsOfAStall = 3;
constexpr unsigned kFaultsOfAStall = 3;  // in a row
constexpr unsigned kRefusalsBeforeGivingUp = 6;
// A burst of new connections can take all descriptors, until the old ones have been cleared up.
constexpr Time kLongestShortage = 30s;

}  // namespace

OutLane::OutLane(OutLanes& lanes, size_t index, size_t rail)
    : lanes_(lanes), id_{static_cast<uint8_t>(index), kCounterStart}, rail_(rail) {}

void OutLane::want() {
  if (!std::exchange(wanted_, true)) lanes_.openWanted();
}

bool OutLane::sharesANicWith(const OutLane& other) const {
  const Path& own = lanes_.rails_.table().path(rail_);
  const Path& others = lanes_.rails_.table().path(other.rail_);
  return own.local == others.local || own.remote == others.remote;
}

uint32_t OutLane::railSpeedMbps() const { return lanes_.rails_.table().speedMbps(rail_); }
void OutLane::noteRate(double bytesPerSecond) { lanes_.rails_.table().noteRate(rail_, bytesPerSecond); }
void OutLane::countRetransmission() { ++lanes_.rails_.table().counters(rail_).retransmissions; }

void OutLane::checkArrival(Time since) {
  const Time overtakenBy = lanes_.rails_.heartbeats().monitor().heardUpTo() - since;
  if (pendingPosts_ == 0 && postBackoff_.failures() == 0 && overtakenBy > timeout()) onTimeout("nothing arrives");
}

void OutLane::noteDamage() { lanes_.rails_.tester().onDamage(rail_, 1); }

void OutLane::open() {
  const bool extra = lanes_.wouldBeExtra(*this);
  if (extra && lanes_.device_.now() < declinedUntil_) return;
  if (extra && lanes_.device_.setup.domain->endpointSupply() != fabric::Supply::Plenty) {
    declinedUntil_ = lanes_.device_.now() + kDeclinedPause;
    return;
  }
  const Path& path = lanes_.rails_.table().path(rail_);
  Result<std::shared_ptr<LaneEndpoint>> endpoint =
      lanes_.device_.endpoints.forLane(Direction::Outbound, path.local, worker_);
  if (!endpoint) return lanes_.onCannotOpen(*this, endpoint.error());
  endpoint_ = std::move(*endpoint);
  endpoint_->addUser(*this);
  remoteNic_ = path.remote;
  state_ = State::Opening;
  usualGap_ = kFirstGap;
  ++id_.epoch;
  lanes_.channel_.send(OpenLane{id_, path.remote, endpoint_->get().address(), extra,
                                static_cast<uint8_t>(worker_ - lanes_.firstWorker_)});
}

void OutLane::onReady(const fabric::Address& receiver) {
  const Result<fabric::PeerAddr> peerAddr = endpoint_->get().insertAddress(receiver);
  if (!peerAddr) return lanes_.onCannotOpen(*this, peerAddr.error());
  peerAddr_ = *peerAddr;
  state_ = State::Open;
  refusals_ = 0;
  lanes_.refusedSince_.reset();
  lanes_.peer_.wake();
}

void OutLane::onPostNotTaken(fabric::PostResult result) {
  const Time now = lanes_.device_.now();
  if (result != fabric::PostResult::Busy) {
    onFault("the provider refused to send", PendingPosts::Orphan);
  } else if (pendingPosts_ == 0 && postBackoff_.failingFor(now) > kCloggedByOrphansAfter &&
             !endpoint_->orphanedPosts().empty()) {
    const std::shared_ptr<LaneEndpoint> endpoint = endpoint_;  // the close drops this lane too
    endpoint->close();
  } else if (pendingPosts_ == 0 && postBackoff_.failingFor(now) > timeout()) {
    const std::shared_ptr<LaneEndpoint> endpoint = endpoint_;
    onTimeout("no connection came about");
    // Plain efa never repeats a handshake that was lost. With no post pending the receiver keeps its endpoint, so only
    // a new one here brings another.
    if (lanes_.device_.traits.closesLate) endpoint->close();
  } else {
    postBackoff_.noteFailure(now);
    if (pendingPosts_ == 0 && !Link<AwaitsRoom>::linked()) endpoint_->awaitingRoom().pushBack(*this);
  }
}

// Otherwise the lane whose post has just completed would take that place again, for as long as it has data.
void OutLane::onRoom() {
  postBackoff_.endPause(lanes_.device_.now());
  lanes_.peer_.wakeFirst();
}

void OutLane::onError(int error) { onFault(base::explainErrno(error), PendingPosts::Orphan); }

void OutLane::checkProgress() {
  // A refusal is stale if the post has since gone to another lane.
  if (postBackoff_.failures() > 0 && lanes_.device_.now() - postBackoff_.nextTry() > kRefusalIsStaleAfter)
    postBackoff_.reset();
  if (pendingPosts_ == 0 && postBackoff_.failures() == 0) return;
  const Time since =
      pendingPosts_ > 0 ? progressAt_ : lanes_.device_.now() - postBackoff_.failingFor(lanes_.device_.now());
  // Measured against heartbeats that have been echoed, so that a slow peer makes no rail look stalled.
  const Time overtakenBy = lanes_.rails_.heartbeats().monitor().heardUpTo() - since;
  RailTester& tester = lanes_.rails_.tester();
  if (overtakenBy > tester.stallThreshold(rail_) + kGapsOfAStall * usualGap_) tester.onStall(rail_);
  if (pendingPosts_ > 0 && lanes_.device_.now() - since > timeout()) onTimeout("nothing arrives");
}

Time OutLane::timeout() const {
  const DeviceState& device = lanes_.device_;
  const Time first = std::max(device.withinTimeout(kFirstTimeout, 2), kGapsOfAStall * usualGap_);
  const Time retransmissions = device.traits.retransmitsAfter *
                               (lanes_.rails_.table().hasAlternativeTo(rail_) ? 1 : kRetransmissionsOnTheLastRail);
  return std::max(base::Backoff::doubled(first, timeouts_, kLongestTimeout),
                  device.withinTimeout(kFirstTimeout + retransmissions, 2));
}

void OutLane::onTimeout(std::string cause) {
  ++timeouts_;
  lanes_.rails_.tester().onStall(rail_);
  // The receiver's fence gives the lane a new connection. If that hangs too, our own endpoint may be the cause.
  onFault(std::move(cause), timeouts_ > 1 ? PendingPosts::Cancel : PendingPosts::Orphan);
}

void OutLane::onFault(std::string cause, PendingPosts pending) {
  lanes_.lastFault_ = std::move(cause);
  reopenBackoff_.noteFailure(lanes_.device_.now());
  drop(pending);
  if (reopenBackoff_.failures() >= kFaultsOfAStall) lanes_.rails_.tester().onStall(rail_);
}

void OutLane::drop(PendingPosts pending) {
  if (std::exchange(state_, State::Closed) == State::Closed) return;
  const bool clean = std::exchange(pendingPosts_, 0) == 0;
  const std::shared_ptr<LaneEndpoint> endpoint = std::move(endpoint_);
  const std::optional<fabric::PeerAddr> peerAddr = std::exchange(peerAddr_, std::nullopt);
  postBackoff_.reset();
  Link<>::unlink();
  Link<AwaitsRoom>::unlink();
  wanted_ = lanes_.allWanted_ = false;
  lanes_.channel_.send(CloseLane{id_, clean});

  if (!lanes_.device_.endpoints.areShared() || (!clean && pending == PendingPosts::Cancel)) {
    endpoint->close();
  } else if (!clean) {
    endpoint->removeAddressLater(*peerAddr);
  } else if (peerAddr && endpoint->isOpen()) {
    if (lanes_.peer_.hasExited()) endpoint->get().markGone(*peerAddr);
    endpoint->get().removeAddress(*peerAddr);
  }
  lanes_.peer_.forEachClient(
      [&](PeerClient& client) { client.onOutLaneDropped(id_.index, endpoint->orphanedPosts()); });
  WEFT_ASSERT(clean || !endpoint->orphanedPosts().empty(), "releaseSource finds the pending posts");
  lanes_.peer_.wake();
}

void OutLane::onEndpointClosed(const fabric::Address& /*address*/) { drop(PendingPosts::Orphan); }

void OutLanes::plan(size_t remoteWorkers) {
  const size_t rails = railCount();
  if (rails == 0) return;
  const size_t workers = std::min(std::max(device_.setup.workers.size(), remoteWorkers), kMaxWorkers);
  const size_t threads = device_.postsReceives ? 1 : laneThreads(workers);
  // The rails of one tier share the threads. The first lane of each rail has that rail's index.
  const auto lanesOf = [&](size_t rail) {
    size_t alike = 0;
    for (size_t other = 0; other < rails; ++other)
      alike += rails_.table().path(other).tier == rails_.table().path(rail).tier ? 1U : 0U;
    return device_.endpoints.areShared() ? 1 : (threads + alike - 1) / alike;
  };
  const auto add = [&](size_t rail) {
    if (count() < kMaxLanes) lanes_.push_back(std::make_unique<OutLane>(*this, count(), rail));
  };
  for (size_t rail = 0; rail < rails; ++rail) add(rail);
  std::vector<size_t> byTier(rails);
  std::iota(byTier.begin(), byTier.end(), 0);
  std::ranges::stable_sort(byTier, {}, [&](size_t rail) { return rails_.table().path(rail).tier; });
  for (const size_t rail : byTier) {
    for (size_t more = 1; more < lanesOf(rail); ++more) add(rail);
  }
  // Lanes that are used together get consecutive workers.
  size_t worker = firstWorker_;
  for (const size_t rail : byTier) {
    for (const auto& lane : lanes_) {
      if (lane->rail_ == rail) lane->worker_ = worker++;
    }
  }
}

bool OutLanes::addSecond(size_t rail) {
  const auto isSecond = [&](const OutLane& lane) { return lane.rail_ == rail && lane.id_.index != rail; };
  if (device_.endpoints.areShared() || count() == kMaxLanes || any(isSecond)) return false;
  lanes_.push_back(std::make_unique<OutLane>(*this, count(), rail));
  lanes_.back()->worker_ = lanes_[rail]->worker_;
  allWanted_ = false;
  return true;
}

size_t OutLanes::countInUse() const {
  return static_cast<size_t>(
      std::ranges::count_if(lanes_, [&](const auto& lane) { return rails_.table().isInUse(lane->rail_); }));
}

size_t OutLanes::countRailsInUse() const {
  size_t count = 0;
  for (size_t rail = 0; rail < railCount(); ++rail) count += rails_.table().isInUse(rail) ? 1U : 0U;
  return count;
}

void OutLanes::wantEach() {
  allWanted_ = true;
  for (const auto& lane : lanes_) lane->want();
}

OutLane& OutLanes::wantOne() {
  OutLane& chosen = likeliest();
  for (const auto& lane : lanes_) lane->wanted_ &= lane.get() == &chosen;
  chosen.want();
  return chosen;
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

bool OutLanes::anyRetrying() const {
  return any([&](const OutLane& lane) { return retriesAtEachPoll(lane.postBackoff_, device_.now()); });
}

bool OutLanes::wouldBeExtra(const OutLane& lane) const {
  return !device_.endpoints.areShared() &&
         any([&](const OutLane& other) { return &other != &lane && !other.isClosed(); });
}

void OutLanes::setBusy(bool busy) {
  if (!busy) busySince_.reset();
  if (busy && !busySince_) busySince_ = device_.now();
}

OutLane* OutLanes::find(const LaneId& id) const {
  if (id.index >= count()) return nullptr;
  OutLane& lane = *lanes_[id.index];
  return lane.id_ == id && lane.state_ != OutLane::State::Closed ? &lane : nullptr;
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
    if (!lane->isOpen()) lane->declinedUntil_ = device_.now() + kDeclinedPause;
    lane->drop(OutLane::PendingPosts::Orphan);
  } else {
    onCannotOpen(*lane, {Status::RemoteError, "the peer reports: " + base::printable(message.reason)});
  }
  return true;
}

void OutLanes::onCannotOpen(OutLane& lane, const Error& error) {
  lane.onFault(error.message, OutLane::PendingPosts::Orphan);
  if (!refusedSince_ && !anyOpen()) refusedSince_ = device_.now();
  if (++lane.refusals_ < kRefusalsBeforeGivingUp) return;
  // Another rail may not have had its turn yet.
  const bool hasTriedAll = !rails_.table().hasAlternativeTo(lane.rail_) || lane.refusals_ > kRefusalsBeforeGivingUp;
  const bool mayPass =
      device_.traits.cheapEndpoints && std::max(device_.now() - refusedSince_.value_or(device_.now()), stalledFor()) <
                                           device_.withinTimeout(kLongestShortage, 2);
  if (!anyOpen() && (!hasTriedAll || mayPass)) return;
  if (!anyOpen()) {
    peer_.fail({error.status, base::format("cannot open a data connection to {}: {}", peer_.name(), error.message)});
  } else if (!std::exchange(shortageReported_, true)) {
    base::warn("traffic to {} is slower than it could be, since a connection on rail {} cannot be opened: {}",
               peer_.name(), rails_.table().describe(lane.rail_), error.message);
  }
}

void OutLanes::onRailsLost(RailMask rails) {
  for (const auto& lane : lanes_) {
    if (rails.test(lane->rail_)) lane->drop(OutLane::PendingPosts::Orphan);
  }
}

void OutLanes::tick() {
  if (std::max(device_.status.supply, rails_.heartbeats().peerStatus().supply) == fabric::Supply::Critical)
    dropExtraLanes();
  if (!busy()) return;
  for (const auto& lane : lanes_) lane->checkProgress();
}

void OutLanes::dropExtraLanes() {
  for (const auto& lane : lanes_) {
    if (!lane->isOpen() || lane->pendingPosts_ > 0 || !wouldBeExtra(*lane)) continue;
    lane->declinedUntil_ = device_.now() + kDeclinedPause;
    lane->drop(OutLane::PendingPosts::Orphan);
  }
}

void OutLanes::openWanted() {
  if (!peer_.inUse()) return;
  for (const auto& lane : lanes_) {
    if (lane->wanted_ && lane->state_ == OutLane::State::Closed && rails_.table().isInUse(lane->rail_) &&
        lane->reopenBackoff_.due(device_.now()) && !peer_.failed()) {
      lane->open();
    }
  }
}

void OutLanes::cancelPosts(LaneMask lanes) {
  for (const auto& lane : lanes_) {
    if (lanes[lane->id_.index]) lane->drop(OutLane::PendingPosts::Cancel);
  }
}

}  // namespace weft::link
