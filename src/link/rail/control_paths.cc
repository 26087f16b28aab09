#include "link/rail/control_paths.h"

#include <algorithm>

#include "base/try.h"

namespace weft::link {
namespace {

constexpr Time kCloggedAfter = 400ms;
constexpr Time kCloggedAtTheSoonest = 100ms;

}  // namespace

// Both directions then use one connection between the control endpoints, so TCP's acknowledgements ride on replies.
Result<void> ControlPaths::openAll() {
  openedAt_.fill(device_.now());
  for (size_t rail = 0; rail < rails_.count(); ++rail) WEFT_TRY(openShared(rail));
  return {};
}

Time ControlPaths::reopenInterval() const { return std::max<Time>(device_.withinTimeout(kReopenInterval, 8), 500ms); }

bool ControlPaths::isDueToReopen(size_t rail) const {
  // A provider without cheap endpoints reconnects by itself, or has no connections.
  if (!device_.traits.cheapEndpoints) return false;
  // A guess that has never worked is worth few tries while other rails do.
  constexpr Time kIntervalForGuesses = 30s;
  if (rails_.isUnlikely(rail) && rails_.controlRail()) return device_.now() - openedAt_[rail] >= kIntervalForGuesses;
  const Time interval = reopenInterval();
  // A path that has connected is worth a longer wait, but a short timeout must leave room for another try.
  const std::optional<Time> connectedAt = paths_[rail].connectedAt();
  if (connectedAt && *connectedAt >= openedAt_[rail]) {
    return device_.now() - *connectedAt >= std::min(2 * interval, kReopenInterval);
  }
  return device_.now() - openedAt_[rail] >= interval;
}

// Each takes two descriptors here, and one at the peer. On a host that is merely busy, all rails to all peers can fall
// silent at once, and an endpoint for each would use up a supply that is low.
bool ControlPaths::canSpareEndpoint(size_t rail) const {
  const fabric::Supply now = supply();
  return now == fabric::Supply::Plenty ||
         (now == fabric::Supply::Low && rails_.anyUp() && rails_.state(rail) != RailState::Silent);
}

bool ControlPaths::mayOpenOwn(size_t rail) const {
  if (!device_.traits.cheapEndpoints || rails_.state(rail) == RailState::Dormant) return false;
  return rail == turn_ || canSpareEndpoint(rail);
}

std::optional<size_t> ControlPaths::passTurn(bool isStalled) {
  if (!device_.traits.cheapEndpoints || (rails_.controlRail() && !isStalled) || supply() == fabric::Supply::Plenty)
    return turn_ = std::nullopt;
  const Time now = device_.now();
  const Time length = reopenInterval();
  const auto isHeard = [&](size_t rail) { return now - heardAt_[rail] < length; };
  // A rail on which the peer is heard may work only in that direction, so it gets no more than every other turn.
  const auto claimOf = [&](size_t rail) {
    constexpr int kWeightOfAProvenRail = 4;
    const Time waited = now - turnAt_[rail];
    return std::pair(isHeard(rail) && waited >= 2 * length,
                     waited * (rails_.path(rail).proven ? kWeightOfAProvenRail : 1));
  };
  std::optional<size_t> next;
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (rails_.answers(rail) || rails_.state(rail) == RailState::Dormant) continue;
    if (rails_.state(rail) == RailState::Connecting && now - rails_.changedAt(rail) < length) continue;
    if (!next || claimOf(rail) > claimOf(*next)) next = rail;
  }
  if (!next) return std::nullopt;
  if (turn_ && now - turnAt_[*turn_] < length && (isHeard(*turn_) || !claimOf(*next).first)) return std::nullopt;
  turnAt_[*next] = now;
  return std::exchange(turn_, next) != next ? next : std::nullopt;
}

void ControlPaths::noteAbandoned(size_t rail) {
  const size_t nic = rails_.path(rail).remote;
  while (abandoned_.size() <= nic) abandoned_.push(uint8_t{0});
  ++abandoned_.begin()[nic];
}

void ControlPaths::reopen(size_t rail) {
  openedAt_[rail] = device_.now();
  const bool own = mayOpenOwn(rail);
  const Result<void> opened = own ? openOwn(paths_[rail], rail) : openShared(rail);
  rails_.setObstacle(opened ? std::string() : opened.error().message);
  // Out of descriptors, the old connection is better than none.
  if (!opened && own) static_cast<void>(openShared(rail));
}

bool ControlPaths::closeIfUnanswered(size_t rail) {
  const std::optional<Time> connectedAt = paths_[rail].connectedAt();
  if (!device_.traits.cheapEndpoints || rails_.answers(rail) || !connectedAt) return false;
  if (device_.now() - *connectedAt < kReopenInterval) return false;
  noteAbandoned(rail);
  paths_[rail].close();
  return true;
}

bool ControlPaths::openSeparately(ControlPath& path, size_t rail) {
  // A probe that is stuck on the rail's own connection silences the rail. So the control rail is spared that if
  // possible.
  const bool isWorthIt = canSpareEndpoint(rail) || (supply() == fabric::Supply::Low && rail == rails_.likeliest());
  return device_.traits.cheapEndpoints && isWorthIt && openOwn(path, rail);
}

void ControlPaths::onEndpointReplaced(size_t rail) {
  const bool needsItsOwn = !rails_.answers(rail) && rails_.state(rail) != RailState::Dormant;
  if (needsItsOwn && paths_[rail].tx() == nullptr) return;
  if (needsItsOwn || !openShared(rail)) reopen(rail);
}

Result<void> ControlPaths::openShared(size_t rail) {
  return open(paths_[rail], rail, device_.controlEndpoints[rails_.path(rail).local]->tx());
}

Result<void> ControlPaths::openOwn(ControlPath& path, size_t rail) {
  path.close();
  TxEndpoint own{
      WEFT_TRY(device_.endpoints.openInControlDomain(rails_.path(rail).local, fabric::EndpointUse::Sending))};
  return open(path, rail, std::make_shared<TxEndpoint>(std::move(own)));
}

Result<void> ControlPaths::open(ControlPath& path, size_t rail, std::shared_ptr<TxEndpoint> tx) {
  const auto checksumRail = device_.traits.needsChecksums ? std::optional(static_cast<uint8_t>(rail)) : std::nullopt;
  const bool sharesAQueue = !device_.traits.cheapEndpoints && !device_.traits.queuePerPeer;
  return path.open(std::move(tx), rails_.controlAddresses().byNic[rails_.path(rail).remote], checksumRail,
                   sharesAQueue ? &device_.sendLine : nullptr);
}

// Packets for a peer that is cut off can stay in a shared endpoint's send queue for good, and leave no room for other
// peers. Only closing an endpoint empties that queue, and peers know the control endpoint's address. So a new endpoint
// takes over its sending. The same happens if the endpoint has said that it will not reach a peer again.
void ControlPaths::replaceCloggedEndpoints(Time lastHeardAt) {
  if (device_.traits.queuePerPeer) return;
  // Each new endpoint may pass only a few packets before it is clogged too, and a recovery takes many.
  const Time cloggedAfter = std::max<Time>(device_.withinTimeout(kCloggedAfter, 30), kCloggedAtTheSoonest);
  const Time now = device_.now();
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    const Path& nics = rails_.path(rail);
    ControlEndpoint& control = *device_.controlEndpoints[nics.local];
    const TxEndpoint& tx = *control.tx();
    // Refused packets show a clogged queue only if the peer is alive. One that has never answered on a rail has at
    // least just answered the handshake.
    const bool peerIsAlive = nics.proven
                                 ? rails_.answers(rail) || !rails_.leavesHost() || now - lastHeardAt < kTotalSilence
                                 : !rails_.hasReachedAny();
    // A first connection may just be slow, and each new endpoint starts it again.
    const Time limit = nics.proven ? cloggedAfter : kCloggedAfter * (1 + endpointsReplaced_);
    // An endpoint that has never taken a packet is still connecting.
    const bool refusesAll = tx.packetsTaken > 0 && tx.refusingSince && now - *tx.refusingSince >= limit;
    const bool isClogged =
        refusesAll && peerIsAlive && paths_[rail].backoff().failingFor(now) > (nics.proven ? Time{} : limit);
    const bool hasLostThisPeer = tx.hasLostAPeer && paths_[rail].tx() == &tx && paths_[rail].backoff().failures() > 0;
    if (isClogged || (hasLostThisPeer && now - replacedAt_[rail] >= kCloggedAfter)) {
      endpointsReplaced_ += isClogged ? 1 : 0;
      replacedAt_[rail] = now;
      auto endpoint = device_.endpoints.openInControlDomain(nics.local, fabric::EndpointUse::Sending);
      if (endpoint) control.replaceTx(std::move(*endpoint));
    }
    if (paths_[rail].tx() != control.tx().get()) static_cast<void>(openShared(rail));  // or else at the next tick
  }
}

}  // namespace weft::link
