#include "base/fair_lock.h"

#include <sched.h>

#include <chrono>
#include <thread>

#include "base/cpu_pause.h"

namespace weft::base {
namespace {

// The lock is mostly held for a system call or two, or for the copy of one stripe. That is less than a sleep and a
// wake-up take.
constexpr std::chrono::microseconds kSpinTime{200};
constexpr std::chrono::microseconds kSleepTime{20};

bool setWithinSpinTime(std::atomic<bool>& flag) {
  constexpr int kReadsPerYield = 32;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int read = 0; read < kReadsPerYield; ++read) {
      if (!flag.load(std::memory_order_relaxed) && !flag.exchange(true, std::memory_order_acquire)) return true;
      pauseCpu();
    }
    sched_yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

// A waiter gives up its reservation before it sleeps. Otherwise the others would wait for it to wake up, and so long
// that they slept too, and from then on each would take the lock only after a sleep.
void FairLock::waitAndAcquire() {
  for (;; std::this_thread::sleep_for(kSleepTime)) {
    if (!setWithinSpinTime(isReserved_)) continue;
    const bool acquired = setWithinSpinTime(held_);
    isReserved_.store(false, std::memory_order_relaxed);
    if (acquired) return;
  }
}

}  // namespace weft::base
