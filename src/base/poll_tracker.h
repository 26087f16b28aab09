#pragma once

#include <atomic>
#include <cstdint>

#include "base/fair_lock.h"

namespace weft::base {

// Tells the background thread whether callers are making progress themselves, without its taking their lock.
class PollTracker {
 public:
  // Under the callers' lock.
  void notePoll() { polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }

  // Since it was last asked. A caller who polls only now and then gets help. One whose polls are few because each
  // call copies megabytes is still at the lock, and help would only take a core from it. But calls that never poll,
  // such as registrations, do not keep help away for long.
  bool callersArePolling(const FairLock& callersLock) {
    constexpr uint32_t kPollsThatAttend = 8;
    constexpr uint32_t kMostExcuses = 4;
    const uint32_t total = polls_.load(std::memory_order_relaxed);
    const uint32_t polls = total - pollsWhenAsked_.exchange(total, std::memory_order_relaxed);
    if (polls > 0) excuses_.store(0, std::memory_order_relaxed);
    if (polls >= kPollsThatAttend) return true;
    if (!callersLock.isWanted() || excuses_.load(std::memory_order_relaxed) >= kMostExcuses) return false;
    excuses_.fetch_add(1, std::memory_order_relaxed);
    return true;
  }

 private:
  std::atomic<uint32_t> polls_{0};
  std::atomic<uint32_t> pollsWhenAsked_{0};
  std::atomic<uint32_t> excuses_{0};  // since the last poll
};

}  // namespace weft::base
