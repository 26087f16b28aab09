#include "ofi/efa_fence.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace weft::ofi {
namespace {

// Between two pings. By then a writer has answered the first, and efa has sent it the handshake.
constexpr std::chrono::milliseconds kPingPause{20};
// A caller who waits for a fence asks more often than this.
constexpr std::chrono::seconds kWaitEndsAfter{1};
// The writer keeps all messages that follow a lost one, and libfabric 1.22 aborts at 16,384.
constexpr size_t kMostPingsAfterALoss = 1024;

}  // namespace

void EfaFence::Writer::complete(const fabric::Completion& completion) {
  isPinged = false;
  pingedAt = Clock::now();
  if (completion.error == 0 || (completion.error == ENOTCONN && !knewUsAtPing)) return;  // see EfaQueuePair::ping
  isSilent = true;
  pingsDue = 0;
  pingsAllowed = std::min(pingsAllowed, kMostPingsAfterALoss);
}

void EfaFence::addWriter(fi_addr_t peer) {
  Writer& writer = writers_[peer];
  ++writer.lanes;
  writer.isSilent = writer.knowsUs = writer.wasAskedFor = false;
}

// The first ping brings the handshake about now, and not at some later write. The second follows it.
void EfaFence::markKnownTo(fi_addr_t peer) {
  const auto found = writers_.find(peer);
  if (found == writers_.end() || std::exchange(found->second.knowsUs, true)) return;
  found->second.pingsDue = 2;
  postPings();
}

void EfaFence::removeWriter(fi_addr_t peer) {
  const auto found = writers_.find(peer);
  if (found != writers_.end() && found->second.lanes > 0 && --found->second.lanes == 0) found->second.pingsDue = 0;
}

void EfaFence::postPings() {
  const Clock::time_point now = Clock::now();
  hasPingsDue_ = false;
  for (auto& [peer, writer] : writers_) {
    if (writer.pingsAllowed == 0) writer.pingsDue = 0;
    if (writer.pingsDue > 0 && !writer.isPinged && now - writer.pingedAt >= kPingPause) {
      const fabric::PostResult result = ping_(peer, writer);
      if (result == fabric::PostResult::Pending) {
        writer.isPinged = true;
        writer.knewUsAtPing = writer.knowsUs;
        writer.pingedAt = now;
        --writer.pingsAllowed;
      }
      if (result != fabric::PostResult::Busy || now - writer.pingedAt >= kEfaGiveUpAfter) --writer.pingsDue;
    }
    hasPingsDue_ |= writer.pingsDue > 0;
  }
}

// Each wait begins with a ping to the writers that may have been answered since the last. With emulated writes, those
// are all. And one that has not said that it knows us may be cut off, and have begun to write all the same.
bool EfaFence::isQuick() {
  const Clock::time_point now = Clock::now();
  const bool isNewWait = now - std::exchange(askedAt_, now) > kWaitEndsAfter;
  bool isQuick = true;
  for (auto& [peer, writer] : writers_) {
    const bool isFirstAsking = !std::exchange(writer.wasAskedFor, true) || isNewWait;
    if (isFirstAsking && (writesAreEmulated_ || !writer.knowsUs) && writer.lanes > 0 && !writer.isSilent) {
      writer.pingsDue = std::max(writer.pingsDue, writer.knowsUs ? 1 : 2);
      hasPingsDue_ = true;
    }
    isQuick &= writer.isPinged ? now - writer.pingedAt >= kEfaGiveUpAfter : writer.pingsDue == 0;
  }
  return isQuick;
}

}  // namespace weft::ofi
