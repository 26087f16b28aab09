#include "base/poller_turns.h"

#include <utility>

namespace weft::base {

bool PollerTurns::pollerGoesOn(Watch& watch, const FairLock& deviceLock) const {
  // Each look costs the poller a cache miss. This is longer than the gap between two calls of a thread that spins.
  constexpr auto kLookInterval = std::chrono::microseconds(4);
  // After this long the watcher has been away, or is starting, and what it saw last says nothing about now.
  constexpr auto kStaleAfter = std::chrono::microseconds(500);
  // Now and then a watcher takes a turn all the same, by which its comm counts as tended.
  constexpr uint32_t kLooksPerTurn = 4096;
  const auto now = std::chrono::steady_clock::now();
  const auto sinceLook = now - watch.lookedAt_;
  if (sinceLook < kLookInterval) return true;
  watch.lookedAt_ = now;
  const uint32_t calls = calls_.load(std::memory_order_relaxed);
  const bool hasCalled = std::exchange(watch.calls_, calls) != calls;
  return sinceLook < kStaleAfter && ++watch.looks_ % kLooksPerTurn != 0 && (hasCalled || deviceLock.isWanted());
}

}  // namespace weft::base
