#include "ofi/efa_peer_watch.h"

#include <algorithm>
#include <cerrno>

namespace weft::ofi {

// The pause doubles, so that the pings do not fill the buffers of a peer that is stopped.
void EfaPeerWatch::Peer::complete(const fabric::Completion& completion) {
  isPinged = false;
  const bool isRefused = completion.error == ENOTCONN;
  if (isRefused) ++refusals;
  pause = isRefused ? kFirstPause : 2 * pause;
  dueAt = isRefused || completion.error == 0 ? Clock::now() + pause : Clock::time_point::max();
}

void EfaPeerWatch::progress(EfaQueuePair& pair, const std::function<bool(fi_addr_t)>& matters) {
  // After the first, efa may still be answering the peer's last packets. By the second, those answers have failed.
  constexpr int kRefusalsOfAClosedPeer = 2;
  const Clock::time_point now = Clock::now();
  for (auto next = peers_.begin(); next != peers_.end();) {
    auto& [address, peer] = *next;
    const bool hasClosed = peer.refusals == kRefusalsOfAClosedPeer;
    const bool isDue = !peer.isPinged && now >= peer.dueAt;
    if (hasClosed) pair.queue().cancelPostsFor(address);
    if (hasClosed || (isDue && !matters(address))) {
      next = peers_.erase(next);
      continue;
    }
    if (isDue) peer.isPinged = pair.ping(address, peer) == fabric::PostResult::Pending;
    ++next;
  }
}

size_t EfaPeerWatch::pendingPings() const {
  return static_cast<size_t>(std::ranges::count_if(peers_, [](const auto& entry) { return entry.second.isPinged; }));
}

}  // namespace weft::ofi
