#include "base/poller_turns.h"

#include <algorithm>
#include <utility>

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
  const auto now = std::chrono::steady_clock::now();
  const auto sinceLook = now - watch.lookedAt_;
  if (sinceLook < intervalAfter(watch.looks_)) {
    for (int pause = 0; pause < 4; ++pause) pauseCpu();
    return true;
  }
  watch.lookedAt_ = now;
  const uint32_t calls = calls_.load(std::memory_order_relaxed);
  const bool hasCalled = std::exchange(watch.calls_, calls) != calls;
  const bool goesOn = sinceLook < kStaleAfter && watch.looks_ < kMostLooks && (hasCalled || deviceLock.isWanted());
  watch.looks_ = goesOn ? watch.looks_ + 1 : 0;
  return goesOn;
}

}  // namespace weft::base
