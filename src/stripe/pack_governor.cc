#include "stripe/pack_governor.h"

#include <algorithm>
#include <utility>

#include "base/to_double.h"

namespace weft::stripe {
namespace {

constexpr double kEpochSeconds = 6e-3;
constexpr size_t kFewestStripesInEpoch = 8;

// Times for a byte on the wire, in units of the time to pack one. Packing and unpacking together take about two, and
// TCP takes a thread three to seven.
constexpr double kBothEnds = 2;
constexpr double kDeviceMayWait = 5;  // whatever the number of threads that share the work
constexpr double kThreadsWait = 10;
constexpr double kThreadsClearlyWait = 20;
// Threads also wait for each other, but few do so less than many. So less is enough if the whole device is slow too.
constexpr double kFewThreadsWait = 6;
constexpr double kDeviceOfFewThreadsWaits = 2.4;
constexpr double kSeveralThreads = 1.5;  // busy on average; a lone one has no others to pack beside it
// Stripes that are through sooner wait for threads to wake, or for each other's system calls, and not in a queue.
constexpr double kQueueingSeconds = 400e-6;

constexpr double kNoise = 1.05;
constexpr unsigned kLosingEpochsToStop = 2;
constexpr unsigned kLongestSpell = 256;
constexpr unsigned kLongestPause = 256;
constexpr unsigned kLongestPauseWhileWaiting = 16;  // the loss was more likely another rank's doing

}  // namespace

void PackGovernor::advanceTo(Time now) {
  const double passed = fabric::seconds(now - std::exchange(advancedTo_, now));
  epoch_.seconds += busyThreads_ > 0 ? passed : 0;
  epoch_.threadSeconds += base::toDouble(busyThreads_) * passed;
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
  const double bytes = base::toDouble(delivery.bytes);
  if (delivery.wireBytes < delivery.bytes) {
    // A page fault or a preemption can make one stripe take many times as long.
    const double took = std::clamp(fabric::seconds(delivery.packingTook) / bytes, 1e-12, 2 * secondsToPackAByte_);
    // A lone trial finds the caches cold, so it counts only if it was faster.
    if (isPacking_ || took < secondsToPackAByte_) secondsToPackAByte_ += (took - secondsToPackAByte_) / 4;
    epoch_.packingSeconds += kBothEnds * took * bytes;
  }
  if (delivery.postedAt < changedAt_) {
    epoch_ = {};
    return;
  }
  epoch_.inFlightSeconds += fabric::seconds(now - delivery.postedAt);
  epoch_.bytes += bytes;
  epoch_.wireBytes += base::toDouble(delivery.wireBytes);
  if (++epoch_.stripes < kFewestStripesInEpoch || epoch_.seconds < kEpochSeconds) return;

  const bool packs = isPacking_ ? shouldGoOn() : shouldStart();
  if (std::exchange(isPacking_, packs) != packs) changedAt_ = now;
  epoch_ = {};
}

// Packing may have held the lanes up, and that must not pass for the link.
PackGovernor::Waiting PackGovernor::judge() const {
  const double inFlightUnpacked =
      epoch_.inFlightSeconds / base::toDouble(epoch_.stripes) * epoch_.bytes / epoch_.wireBytes;
  if (inFlightUnpacked < kQueueingSeconds) return Waiting::No;
  const double unit = secondsToPackAByte_ * epoch_.wireBytes;
  const double ofThreads = (epoch_.threadSeconds - epoch_.packingSeconds) / unit;
  if (ofThreads > kThreadsClearlyWait) return Waiting::Clearly;
  const double ofDevice = epoch_.seconds / unit;
  const bool fewThreadsShareIt = ofDevice > kDeviceOfFewThreadsWaits && ofThreads > kSeveralThreads * ofDevice;
  if (ofThreads > (fewThreadsShareIt ? kFewThreadsWait : kThreadsWait)) return Waiting::Probably;
  return ofDevice > kDeviceMayWait ? Waiting::Perhaps : Waiting::No;
}

bool PackGovernor::shouldStart() {
  unpackedSecondsPerByte_ = epoch_.seconds / epoch_.bytes;
  const bool wasFaster = std::exchange(packedSecondsPerByte_, kUnknown) * kNoise * kNoise < unpackedSecondsPerByte_;
  // One slow epoch may be no more than a thread that lost its CPU.
  const Waiting latest = judge();
  const Waiting waiting = std::min(latest, std::exchange(lastWaiting_, latest));
  if (epochsLeft_ > 0) --epochsLeft_;
  if (!wasFaster) spell_ = kShortestSpell;
  if (!wasFaster && (waiting == Waiting::No || (epochsLeft_ > 0 && waiting != Waiting::Clearly))) return false;
  if (wasFaster) pause_ = kShortestPause;
  mustGain_ = waiting <= Waiting::Perhaps;
  epochsLeft_ = spell_;
  losingEpochs_ = 0;
  return true;
}

bool PackGovernor::shouldGoOn() {
  if (judge() == Waiting::Clearly) {
    losingEpochs_ = 0;
    epochsLeft_ = spell_;
    return true;
  }
  const double secondsPerByte = epoch_.seconds / epoch_.bytes;
  const double allowed = mustGain_ ? unpackedSecondsPerByte_ / kNoise : unpackedSecondsPerByte_ * kNoise;
  losingEpochs_ = secondsPerByte > allowed ? losingEpochs_ + 1 : 0;
  if (losingEpochs_ == kLosingEpochsToStop) {
    epochsLeft_ = std::exchange(pause_, std::min(8 * pause_, mustGain_ ? kLongestPause : kLongestPauseWhileWaiting));
    return false;
  }
  if (--epochsLeft_ > 0) return true;
  packedSecondsPerByte_ = secondsPerByte;
  spell_ = std::min(8 * spell_, kLongestSpell);
  return false;
}

}  // namespace weft::stripe
