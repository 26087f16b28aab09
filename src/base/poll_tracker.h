#pragma once

#include <atomic>
#include <cstdint>

#include "base/fair_lock.h"

namespace weft::base {

// Tells the background thread whether NCCL's threads (the callers) drive progress themselves. Asking takes no lock.
class PollTracker {
 public:
  // Call with the callers' lock held.
  void notePoll() { polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }

  // True if the callers have polled often since this was last asked. Also true while their lock is busy: one poll can
  // copy megabytes, and the background thread would only compete for the core. A busy lock counts only a few times
  // between two polls, since calls such as regMr hold it without driving progress.
  bool callersArePolling(const FairLock& callersLock) {
    constexpr uint32_t kEnoughPolls = 8;
    constexpr uint32_t kMostBusyLockAnswers = 4;
    const uint32_t total = polls_.load(std::memory_order_relaxed);
    const uint32_t polls = total - pollsWhenAsked_.exchange(total, std::memory_order_relaxed);
    if (polls > 0) busyLockAnswers_.store(0, std::memory_order_relaxed);
    if (polls >= kEnoughPolls) return true;
    if (!callersLock.isWanted() || busyLockAnswers_.load(std::memory_order_relaxed) >= kMostBusyLockAnswers)
      return false;
    busyLockAnswers_.fetch_add(1, std::memory_order_relaxed);
    return true;
  }

 private:
  std::atomic<uint32_t> polls_{0};
  std::atomic<uint32_t> pollsWhenAsked_{0};
  std::atomic<uint32_t> busyLockAnswers_{0};  // since the last poll
};

}  // namespace weft::base
