#include "base/poller_turns.h"

#include <algorithm>

#include "base/cpu_pause.h"

namespace weft::base {
namespace {

using namespace std::chrono_literals;

// Each look costs the poller a cache miss, so they get rarer while it goes on. Even the shortest interval is longer
// than the gap between two calls of a thread that spins.
constexpr auto kShortestInterval = 4us;
constexpr auto kLongestInterval = 32us;
constexpr uint32_t kLooksPerDoubling = 8;
// After this long the watcher has been away, or is starting, and what it saw last says nothing about now.
constexpr auto kStaleAfter = 500us;
// Now and then a watcher takes a turn all the same, by which its comm counts as tended.
constexpr uint32_t kMostLooks = 1024;

std::chrono::microseconds intervalAfter(uint32_t looks) {
  return std::min(kShortestInterval * (1 << std::min(looks / kLooksPerDoubling, 8U)), kLongestInterval);
}

}  // namespace

bool PollerTurns::pollerGoesOn(Watch& watch, const FairLock& deviceLock) const {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  const auto sinceLook = now - watch.lookedAt_.load(kRelaxed);
  const uint32_t looks = watch.looks_.load(kRelaxed);
  if (sinceLook < intervalAfter(looks)) {
    for (int pause = 0; pause < 4; ++pause) pauseCpu();
    return true;
  }
  const uint32_t calls = calls_.load(kRelaxed);
  const bool hasCalled = watch.calls_.load(kRelaxed) != calls;
  const bool goesOn = sinceLook < kStaleAfter && looks < kMostLooks && (hasCalled || deviceLock.isWanted());
  watch.lookedAt_.store(now, kRelaxed);
  watch.calls_.store(calls, kRelaxed);
  watch.looks_.store(goesOn ? looks + 1 : 0, kRelaxed);
  return goesOn;
}

}  // namespace weft::base
