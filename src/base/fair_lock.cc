#include "base/fair_lock.h"

#include <sched.h>

#include <chrono>
#include <thread>

namespace weft::base {
namespace {

constexpr std::chrono::microseconds kLockNap{20};

// Most holds last a system call or two, which is less than a sleep and a wake-up cost.
bool spinFor(auto take) {
  constexpr int kSpins = 64;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (take()) return true;
    sched_yield();
  }
  return false;
}

}  // namespace

void FairLock::lockInTurn() {
  waiters_.fetch_add(1, std::memory_order_relaxed);
  if (!spinFor([&] { return turnstile_.try_lock(); })) turnstile_.lock();
  if (!spinFor([&] { return seize(); })) {
    while (!seize()) std::this_thread::sleep_for(kLockNap);
  }
  turnstile_.unlock();
  waiters_.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace weft::base
