#pragma once

#include <atomic>
#include <mutex>

namespace weft::base {

// A mutex that a polling loop cannot hog. With a plain one, a thread that relocks at once wins against a sleeping
// waiter nearly every time; here it queues behind the waiter. Unlocking is a plain store, since waiters look for
// themselves: every call of NCCL's takes one of these, and hardly any finds it held.
class FairLock {
 public:
  void lock() {
    if (!try_lock()) lockInTurn();
  }
  bool try_lock() {  // NOLINT(readability-identifier-naming): the standard's name
    return waiters_.load(std::memory_order_relaxed) == 0 && seize();
  }
  void unlock() { held_.store(false, std::memory_order_release); }
  // Whether some thread held it, or waited for it, a moment ago.
  [[nodiscard]] bool isWanted() const {
    return held_.load(std::memory_order_relaxed) || waiters_.load(std::memory_order_relaxed) > 0;
  }

 private:
  bool seize() { return !held_.exchange(true, std::memory_order_acquire); }
  [[gnu::cold]] void lockInTurn();

  std::atomic<bool> held_{false};
  std::atomic<unsigned> waiters_{0};
  std::mutex turnstile_;  // held by the thread that is next
};

}  // namespace weft::base
