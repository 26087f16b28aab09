#pragma once

#include <atomic>
#include <mutex>

namespace weft::base {

// A mutex that a polling loop cannot hog. With a plain one, a thread that relocks at once wins against a sleeping
// waiter nearly every time; here it queues behind the waiter.
class PoliteMutex {
 public:
  void lock() {
    if (!try_lock()) lockInTurn();
  }
  bool try_lock() {  // NOLINT(readability-identifier-naming): the standard's name
    return waiters_.load(std::memory_order_relaxed) == 0 && inner_.try_lock();
  }
  void unlock() { inner_.unlock(); }

 private:
  void lockInTurn();

  std::mutex inner_;
  std::mutex turnstile_;  // held by the thread that is next
  std::atomic<unsigned> waiters_{0};
};

}  // namespace weft::base
