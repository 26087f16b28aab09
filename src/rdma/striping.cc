#include "rdma/striping.h"

#include <algorithm>
#include <limits>

#include "link/timing.h"

namespace weft::rdma {
namespace {

using link::seconds;

constexpr double kKiB = 1024;

// A stripe of 256 KiB pays for its system calls and still fits a core's cache. Slow lanes get less, so that a message
// never waits long for one of them.
constexpr double kLargestStripe = 256 * kKiB;
constexpr double kSmallestStripe = 32 * kKiB;
constexpr double kStripeSeconds = 1e-3;

// A lane holds enough to ride out a pause of the polling thread, or a long round trip, and no more: what is
// still here can go to whichever lane turns out to be faster.
constexpr double kWindowSeconds = 8e-3;
constexpr double kLargestWindow = 2048 * kKiB;
constexpr double kRoundTripsInWindow = 2;

constexpr double kGuessSeconds = 2e-4;  // the weight of the reported speed
constexpr double kMemorySeconds = 40e-3;
constexpr double kStaleAfterSeconds = 0.1;
constexpr double kStaleAfterStripes = 50;  // so that measuring a very slow lane costs little

}  // namespace

LaneMeter::LaneMeter(double guessedBytesPerSecond)
    : history_(
          std::make_shared<History>(History{std::max(guessedBytesPerSecond, 1.0) * kGuessSeconds, kGuessSeconds})) {}

void LaneMeter::onPosted(size_t bytes) { inFlight_ += bytes; }

void LaneMeter::onDelivered(size_t bytes, Time postedAt, Time now) {
  // The first stripe may have waited for its connection, which says nothing about the rate.
  if (proven_ > 0) {
    History& history = *history_;
    const double kept = std::max(kMemorySeconds / (kMemorySeconds + seconds(now - history.updatedAt)),
                                 std::min(1.0, kGuessSeconds / history.seconds));
    history.bytes = history.bytes * kept + static_cast<double>(bytes);
    history.seconds = history.seconds * kept + seconds(now - std::max(postedAt, deliveredAt_));
    history.updatedAt = now;
  }
  inFlight_ -= bytes;
  proven_ += bytes;
  deliveredAt_ = now;
  quickest_ = std::min(quickest_.value_or(Time::max()), now - postedAt);
}

void LaneMeter::onDropped() {
  inFlight_ = proven_ = 0;
  deliveredAt_ = {};
  quickest_.reset();
}

size_t LaneMeter::stripeBytes() const {
  return static_cast<size_t>(std::clamp(rate() * kStripeSeconds, kSmallestStripe, kLargestStripe));
}

bool LaneMeter::hasRoom() const {
  const auto stripe = static_cast<double>(stripeBytes());
  const double forPauses = std::clamp(rate() * kWindowSeconds, 2 * stripe, kLargestWindow);
  const double forRoundTrips = kRoundTripsInWindow * rate() * seconds(quickest_.value_or(Time{}));
  const double earned = kLargestStripe + static_cast<double>(proven_);
  return static_cast<double>(inFlight_) < std::min(std::max(forPauses, forRoundTrips), earned);
}

bool LaneMeter::isStale(Time now) const {
  return inFlight_ == 0 && seconds(now - history_->updatedAt) >
                               std::max(kStaleAfterSeconds, kStaleAfterStripes * kSmallestStripe / rate());
}

std::optional<Choice> chooseStripe(std::span<const LaneMeter> lanes, LaneSet usable, const Demand& demand, Time now) {
  std::optional<Choice> best;
  double bestFinish = std::numeric_limits<double>::infinity();
  double soonestFinish = bestFinish;  // on any lane, with room or not
  double totalRate = 0;
  for (size_t index = 0; index < lanes.size(); ++index) {
    if (!usable[index]) continue;
    const LaneMeter& lane = lanes[index];
    const auto blocks = static_cast<uint32_t>(
        std::clamp<size_t>(lane.stripeBytes() / demand.blockBytes, demand.fewestBlocks, demand.mostBlocks));
    // Only a stripe that has others behind it is worth risking on a lane that was slow.
    if (lane.isStale(now) && demand.backlogBytes > 2 * blocks * demand.blockBytes) return Choice{index, blocks};

    const double finish = static_cast<double>(lane.inFlight() + blocks * demand.blockBytes) / lane.rate();
    totalRate += lane.rate();
    soonestFinish = std::min(soonestFinish, finish);
    if (lane.hasRoom() && finish < bestFinish) {
      best = {index, blocks};
      bestFinish = finish;
    }
  }
  if (!best) return best;
  // A slower lane helps as long as it is through well before the others would be with the backlog.
  const double slack = static_cast<double>(demand.backlogBytes) / totalRate / 2;
  return bestFinish <= soonestFinish + slack ? best : std::nullopt;
}

}  // namespace weft::rdma
