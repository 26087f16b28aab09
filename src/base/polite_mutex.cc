#include "base/polite_mutex.h"

#include <sched.h>

namespace weft::base {
namespace {

// Most holds last a system call or two, which is less than a sleep and a wake-up cost.
void spinThenSleep(std::mutex& mutex) {
  constexpr int kSpins = 64;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (mutex.try_lock()) return;
    sched_yield();
  }
  mutex.lock();
}

}  // namespace

void PoliteMutex::lockInTurn() {
  waiters_.fetch_add(1, std::memory_order_relaxed);
  spinThenSleep(turnstile_);
  spinThenSleep(inner_);
  turnstile_.unlock();
  waiters_.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace weft::base
