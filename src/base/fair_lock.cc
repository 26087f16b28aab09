#include "base/fair_lock.h"

#include <sched.h>

#include <chrono>
#include <thread>

namespace weft::base {
namespace {

constexpr std::chrono::microseconds kLockPollInterval{20};

// The lock is mostly held for a system call or two, which is shorter than a sleep and a wake-up.
bool spinFor(auto take) {
  constexpr int kSpins = 64;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (take()) return true;
    sched_yield();
  }
  return false;
}

}  // namespace

void FairLock::waitAndAcquire() {
  waiters_.fetch_add(1, std::memory_order_relaxed);
  if (!spinFor([&] { return nextInLine_.try_lock(); })) nextInLine_.lock();
  if (!spinFor([&] { return acquire(); })) {
    while (!acquire()) std::this_thread::sleep_for(kLockPollInterval);
  }
  nextInLine_.unlock();
  waiters_.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace weft::base
