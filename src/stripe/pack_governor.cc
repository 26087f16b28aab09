#include "stripe/pack_governor.h"

#include <algorithm>
#include <utility>

#include "stripe/lane_meter.h"

namespace weft::stripe {
namespace {

constexpr double kEpochSecondsPerThread = 4e-3;
constexpr size_t kFewestStripesInEpoch = 8;

constexpr double kBothEnds = 2;  // unpacking costs a little less than packing
// The lanes wait for the link if they take this many times as long for a byte as packing it would at both ends,
constexpr double kWaitingFactor = 4;
// and if stripes queue. Those that are through sooner wait for threads to wake, or for each other's system calls.
constexpr double kQueueingSeconds = 400e-6;
constexpr double kClearSlack = 2;  // beyond this, comparing would only waste the link

constexpr double kSlowerBy = 1.05;
constexpr unsigned kSlowerEpochsToStop = 2;
constexpr unsigned kLongestSpell = 128;
constexpr unsigned kLongestPause = 256;

}  // namespace

void PackGovernor::advanceTo(Time now) {
  epoch_.busySeconds += toDouble(busyThreads_) * fabric::seconds(now - std::exchange(advancedTo_, now));
}

void PackGovernor::onPosted(size_t thread, Time now) {
  advanceTo(now);
  if (inFlight_[thread]++ == 0) ++busyThreads_;
}

void PackGovernor::onEnded(size_t thread, Time now) {
  advanceTo(now);
  if (--inFlight_[thread] == 0) --busyThreads_;
}

void PackGovernor::onDelivered(const Delivery& delivery, Time now) {
  advanceTo(now);
  const double bytes = toDouble(delivery.bytes);
  if (delivery.wireBytes < delivery.bytes) {
    // A page fault or a preemption can make one stripe take many times as long.
    const double took = std::clamp(fabric::seconds(delivery.packingTook) / bytes, 1e-12, 2 * secondsToPackAByte_);
    secondsToPackAByte_ += (took - secondsToPackAByte_) / 4;
    epoch_.packingSeconds += kBothEnds * took * bytes;
  }
  if (delivery.postedAt < changedAt_) {
    epoch_ = {};
    return;
  }
  epoch_.inFlightSeconds += fabric::seconds(now - delivery.postedAt);
  epoch_.bytes += bytes;
  epoch_.wireBytes += toDouble(delivery.wireBytes);
  if (++epoch_.stripes < kFewestStripesInEpoch || epoch_.busySeconds < kEpochSecondsPerThread * toDouble(threads_))
    return;

  const bool packs = isPacking_ ? shouldGoOn() : shouldStart();
  if (std::exchange(isPacking_, packs) != packs) changedAt_ = now;
  epoch_ = {};
}

// Packing may have held the lanes up, and that must not pass for the link.
double PackGovernor::slack() const {
  const double perWireByte = (epoch_.busySeconds - epoch_.packingSeconds) / epoch_.wireBytes;
  const double inFlightUnpacked = epoch_.inFlightSeconds / toDouble(epoch_.stripes) * epoch_.bytes / epoch_.wireBytes;
  return std::min(perWireByte / (kWaitingFactor * kBothEnds * secondsToPackAByte_),
                  inFlightUnpacked / kQueueingSeconds);
}

bool PackGovernor::shouldStart() {
  unpackedSecondsPerByte_ = epoch_.busySeconds / epoch_.bytes;
  // One slow epoch may be no more than a thread that lost its CPU.
  const bool waits = slack() > 1;
  const bool waitedBefore = std::exchange(waitedLastEpoch_, waits);
  if (!waits) spell_ = kShortestSpell;
  if (epochsLeft_ > 0) --epochsLeft_;
  if (!waits || !waitedBefore || epochsLeft_ > 0) return false;
  epochsLeft_ = spell_;
  slowerEpochs_ = 0;
  return true;
}

bool PackGovernor::shouldGoOn() {
  if (slack() > kClearSlack) {
    slowerEpochs_ = 0;
    pause_ = 1;
    epochsLeft_ = spell_;
    return true;
  }
  const bool isSlower = epoch_.busySeconds / epoch_.bytes > kSlowerBy * unpackedSecondsPerByte_;
  slowerEpochs_ = isSlower ? slowerEpochs_ + 1 : 0;
  if (slowerEpochs_ == kSlowerEpochsToStop) {
    spell_ = kShortestSpell;
    epochsLeft_ = std::exchange(pause_, std::min(4 * pause_, kLongestPause));
    return false;
  }
  if (--epochsLeft_ > 0) return true;
  spell_ = std::min(4 * spell_, kLongestSpell);
  pause_ = std::max(pause_ / 2, 1U);
  return false;
}

}  // namespace weft::stripe
