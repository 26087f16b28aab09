#include "host/caller_share.h"

#include <algorithm>
#include <utility>

namespace weft::host {
namespace {

// Polls that find nothing follow each other within a few microseconds. A longer gap went into copying, or into the
// caller's own work. Either way its lanes had to wait.
constexpr CallerShare::Time kLongestIdleGap = std::chrono::microseconds(12);

// In percent of a core. The caller may be busy most of the time, since the lanes have queues to ride out its delays.
constexpr int64_t kTakesMoreBelow = 70;
constexpr int64_t kHandsBackAbove = 90;
constexpr int64_t kMostLoadToTakeFrom = 220;  // of more, what the caller could take would be a small part
// Of the caller and the threads together, for each thread that could share it.
constexpr int64_t kLightLoad = 45;
constexpr int64_t kHeavyLoad = 60;
// Of the period.
constexpr int64_t kMostWithoutWrites = 10;

}  // namespace

void CallerShare::notePoll(Time now) {
  if (!std::exchange(isTiming_, true)) beginPeriod(now);
  const Time gap = now - std::exchange(polledAt_, now);
  if (gap > kLongestIdleGap) callerBusy_ += gap;
  if (pendingWrites_ == 0) withoutWrites_ += gap;
  if (now - beganAt_ < kPeriod) return;
  endPeriod(now - beganAt_);
  beginPeriod(now);
}

void CallerShare::beginPeriod(Time now) {
  polledAt_ = beganAt_ = now;
  callerBusy_ = {};
  withoutWrites_ = {};
  threadsBusy_.store(0, std::memory_order_relaxed);
}

void CallerShare::endPeriod(Time length) {
  const int64_t caller = 100 * callerBusy_ / length;
  const int64_t all = caller + 100 * Time(threadsBusy_.load(std::memory_order_relaxed)) / length;
  const int64_t load = all / static_cast<int64_t>(workers_ + 1);
  const bool callerWasAway = length > 2 * kPeriod;
  // Writes that wait all the time, while the threads have little to do, wait for the link.
  const bool linkIsTheLimit = 100 * withoutWrites_ / length < kMostWithoutWrites && load < kLightLoad && !callerWasAway;
  if (load > kHeavyLoad || callerWasAway) {
    count_ = 0;
  } else if (!linkIsTheLimit || caller > kHandsBackAbove) {
    count_ -= std::min<size_t>(count_, 1);
  } else if (caller < kTakesMoreBelow && all < kMostLoadToTakeFrom) {
    count_ = std::min(count_ + 1, workers_);
  }
  ++period_;
  isTiming_ = isActive();
  linkIsTheLimit_.store(isTiming_ && (linkIsTheLimit || count_ > 0), std::memory_order_relaxed);
}

}  // namespace weft::host
