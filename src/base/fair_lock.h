#pragma once

#include <atomic>
#include <mutex>  // for the guards that its users need

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define WEFT_THREAD_SANITIZER
#endif
#elif defined(__SANITIZE_THREAD__)
#define WEFT_THREAD_SANITIZER
#endif

// Tells ThreadSanitizer that a FairLock is a mutex, so that it checks the lock order: see tests/unit/lock_order.test.
#ifdef WEFT_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define WEFT_TSAN_MUTEX(event, ...) __tsan_mutex_##event(this, __VA_ARGS__)
#else
#define WEFT_TSAN_MUTEX(event, ...) static_cast<void>(0)
#endif

namespace weft::base {

// A mutex that a polling loop cannot hog. With std::mutex, a thread that relocks at once nearly always beats a sleeping
// waiter; here it queues behind the waiter. Every call from NCCL takes a FairLock and few find it held, so unlocking is
// one store and wakes nobody: waiters poll.
class FairLock {
 public:
  ~FairLock() { WEFT_TSAN_MUTEX(destroy, 0); }

  void lock() {
    WEFT_TSAN_MUTEX(pre_lock, 0);
    if (!acquireIfNobodyWaits()) waitAndAcquire();
    WEFT_TSAN_MUTEX(post_lock, 0, 0);
  }
  bool try_lock() {  // NOLINT(readability-identifier-naming): the standard's name
    WEFT_TSAN_MUTEX(pre_lock, __tsan_mutex_try_lock);
    const bool acquired = acquireIfNobodyWaits();
    WEFT_TSAN_MUTEX(post_lock, __tsan_mutex_try_lock | (acquired ? 0 : __tsan_mutex_try_lock_failed), 0);
    return acquired;
  }
  void unlock() {
    WEFT_TSAN_MUTEX(pre_unlock, 0);
    held_.store(false, std::memory_order_release);
    WEFT_TSAN_MUTEX(post_unlock, 0);
  }

  // Whether some thread held the lock, or waited for it, a moment ago.
  [[nodiscard]] bool isWanted() const {
    return held_.load(std::memory_order_relaxed) || isReserved_.load(std::memory_order_relaxed);
  }

 private:
  bool acquire() { return !held_.exchange(true, std::memory_order_acquire); }
  bool acquireIfNobodyWaits() { return !isReserved_.load(std::memory_order_relaxed) && acquire(); }
  [[gnu::cold]] void waitAndAcquire();

  std::atomic<bool> held_{false};
  std::atomic<bool> isReserved_{false};  // for a waiter that is awake
};

}  // namespace weft::base
