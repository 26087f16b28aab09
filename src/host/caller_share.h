// How many of a device's worker domains the caller drives itself while their threads sleep.
//
// The caller, which is NCCL's thread, spins anyway. So while the link is the limit, it takes on as many lanes as it has
// time for. At any other time it takes none: each copy that it makes delays all of NCCL's next steps.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "fabric/host.h"
#include "host/spsc_ring.h"

namespace weft::host {

// The first two methods are for the workers' threads, and the rest for the caller.
class CallerShare {
 public:
  using Time = fabric::Time;

  // Time is judged in periods of this length, which are counted only while there is traffic.
  static constexpr Time kPeriod = std::chrono::milliseconds(1);
  // A domain that has had no traffic for so many goes back to its thread, which can wait for input without polling.
  static constexpr uint64_t kQuietPeriods = 4;

  // A worker's thread has been busy for this long.
  void noteWork(Time time) { threadsBusy_.fetch_add(time.count(), std::memory_order_relaxed); }
  // A thread then has no need to spin: the lanes' queues outlast its waking up.
  [[nodiscard]] bool linkIsTheLimit() const { return linkIsTheLimit_.load(std::memory_order_relaxed); }

  // Returns the new worker's index.
  size_t addWorker() { return workers_++; }
  // A worker's domain has had a post or a completion. Returns the value to keep for `includes`.
  uint64_t noteTraffic() { return activeUntil_ = period_ + kQuietPeriods; }
  void noteWritePosted() { ++pendingWrites_; }
  void noteWriteEnded() { pendingWrites_ -= pendingWrites_ > 0 ? 1 : 0; }
  // Without traffic there is nothing to judge, and the caller need not read the clock.
  [[nodiscard]] bool isActive() const { return period_ < activeUntil_; }
  // Call once for each poll of the device, while it is active.
  void notePoll(Time now);

  [[nodiscard]] bool includes(size_t worker, uint64_t activeUntil) const {
    return worker < count_ && period_ < activeUntil;
  }

 private:
  void beginPeriod(Time now);
  void endPeriod(Time length);

  size_t workers_ = 0;
  size_t count_ = 0;
  size_t pendingWrites_ = 0;
  uint64_t period_ = 0;
  uint64_t activeUntil_ = 0;
  bool isTiming_ = false;
  Time polledAt_{};

  // Of this period.
  Time beganAt_{};
  Time callerBusy_{};
  Time withoutWrites_{};
  alignas(kCacheLineBytes) std::atomic<Time::rep> threadsBusy_{0};
  alignas(kCacheLineBytes) std::atomic<bool> linkIsTheLimit_{false};
};

}  // namespace weft::host
