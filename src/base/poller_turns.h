// Which of the threads that share a device polls it.
//
// One thread's polls serve everybody's requests. A second poller would only make the first wait for the lock, and move
// the device's state from one core's cache to the other's. So the others just watch their own requests, and take over
// when the poller stops.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "base/fair_lock.h"

namespace weft::base {

class PollerTurns {
 public:
  // What one comm remembers between its tests. If two threads test it at once, the worst is a turn at a bad time.
  class Watch {
    friend PollerTurns;
    std::atomic<std::chrono::steady_clock::duration> lookedAt_{};
    std::atomic<uint32_t> calls_{0};
    std::atomic<uint32_t> looks_{0};  // in a row that found the poller going on
  };

  // Call these two with the device's lock held. A post makes this thread the poller. A poll does not: the thread may
  // have lost its turn while it waited for the lock.
  void notePost() {
    if (!isThePoller()) takeOver();
    notePoll();
  }
  void notePoll() { calls_.store(calls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }

  // Whether this thread can leave the polling to another. If not, it is the poller now. It takes no lock.
  [[nodiscard]] bool anotherPolls(Watch& watch, const FairLock& deviceLock) {
    if (isThePoller()) return false;
    if (pollerGoesOn(watch, deviceLock)) return true;
    takeOver();
    return false;
  }

 private:
  [[nodiscard]] bool isThePoller() const {
    return poller_.load(std::memory_order_relaxed) == __builtin_thread_pointer();
  }
  void takeOver() { poller_.store(__builtin_thread_pointer(), std::memory_order_relaxed); }
  [[nodiscard]] bool pollerGoesOn(Watch& watch, const FairLock& deviceLock) const;

  // Apart, since watchers read the first all the time, and the poller writes the second.
  alignas(64) std::atomic<void*> poller_{nullptr};
  alignas(64) std::atomic<uint32_t> calls_{0};
};

}  // namespace weft::base
