#include "link/rail/control_paths.h"

#include <algorithm>

#include "base/try.h"

namespace weft::link {

// Both directions then use one connection between the control endpoints, so TCP's acknowledgements ride on replies.
Result<void> ControlPaths::openAll() {
  openedAt_.fill(device_.now());
  for (size_t rail = 0; rail < rails_.count(); ++rail) WEFT_TRY(openShared(rail));
  return {};
}

bool ControlPaths::isDueToReopen(size_t rail) const {
  // A provider without cheap endpoints reconnects by itself, or has no connections.
  if (!device_.traits.cheapEndpoints) return false;
  const Time interval = std::max<Time>(device_.withinTimeout(kProbeInterval, 8), 500ms);
  // A path that has connected is worth a longer wait, but a short timeout must leave room for another try.
  const std::optional<Time> connectedAt = paths_[rail].connectedAt();
  if (connectedAt && *connectedAt >= openedAt_[rail]) {
    return device_.now() - *connectedAt >= std::min(2 * interval, kProbeInterval);
  }
  return device_.now() - openedAt_[rail] >= interval;
}

void ControlPaths::reopen(size_t rail) {
  openedAt_[rail] = device_.now();
  const Result<void> opened = device_.traits.cheapEndpoints ? openOwn(rail) : openShared(rail);
  rails_.setObstacle(opened ? std::string() : opened.error().message);
  // Out of descriptors, the old connection is better than none.
  if (!opened && device_.traits.cheapEndpoints) static_cast<void>(openShared(rail));
}

Result<void> ControlPaths::openShared(size_t rail) {
  const Path& nics = rails_.path(rail);
  return paths_[rail].open(device_.controlEndpoints[nics.local]->tx(), rails_.remote().controlEndpoints[nics.remote]);
}

Result<void> ControlPaths::openOwn(size_t rail) {
  const Path& nics = rails_.path(rail);
  paths_[rail].close();
  TxEndpoint own{WEFT_TRY(device_.endpoints.openInControlDomain(nics.local))};
  return paths_[rail].open(std::make_shared<TxEndpoint>(std::move(own)), rails_.remote().controlEndpoints[nics.remote]);
}

// Packets for a peer that is cut off can stay in a shared endpoint's send queue for good, and leave no room for other
// peers. Only closing an endpoint empties that queue, and a control endpoint is never closed. So a new endpoint takes
// over its sending.
void ControlPaths::replaceCloggedEndpoints(Time lastHeardAt) {
  constexpr Time kCloggedAfter = 400ms;
  if (device_.traits.queuePerPeer) return;
  const Time now = device_.now();
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    const Path& nics = rails_.path(rail);
    ControlEndpoint& control = *device_.controlEndpoints[nics.local];
    const TxEndpoint& tx = *control.tx();
    // Refused packets show a clogged queue only if the peer is alive. One that has never answered on a rail has at
    // least just answered the handshake.
    const bool peerIsAlive =
        nics.proven ? rails_.isUp(rail) || now - lastHeardAt < kTotalSilence : !rails_.hasReachedAny();
    // A first connection may just be slow, and each new endpoint starts it again.
    const Time limit = nics.proven ? kCloggedAfter : kCloggedAfter * (1 + endpointsReplaced_);
    // An endpoint that has never taken a packet is still connecting.
    const bool refusesAll = tx.hasTakenAPacket && tx.refusingSince && now - *tx.refusingSince >= limit;
    if (refusesAll && peerIsAlive && paths_[rail].backoff().failingFor(now) > (nics.proven ? Time{} : limit)) {
      ++endpointsReplaced_;
      if (auto endpoint = device_.endpoints.openInControlDomain(nics.local)) control.replaceTx(std::move(*endpoint));
    }
    if (paths_[rail].tx() != control.tx().get()) static_cast<void>(openShared(rail));  // or else at the next tick
  }
}

}  // namespace weft::link
