#include "stripe/lane_meter.h"

#include <algorithm>
#include <limits>

namespace weft::stripe {
namespace {

using fabric::seconds;

constexpr double kKiB = 1024;

// A stripe of 256 KiB pays for its system calls and still fits a core's cache. Slow lanes get less, so that a message
// never waits long for one of them.
constexpr double kLargestStripe = 256 * kKiB;
constexpr double kLargestLoneStripe = 1024 * kKiB;
constexpr double kSmallestStripe = 32 * kKiB;
constexpr double kStripeSeconds = 1e-3;

// A lane holds enough to ride out a pause of the polling thread, or a long round trip, and no more: what is
// still here can go to whichever lane turns out to be faster.
constexpr double kWindowSeconds = 8e-3;
constexpr double kLargestWindow = 2048 * kKiB;
constexpr double kLeastStripesInLargestWindow = 4;
constexpr double kRoundTripsInWindow = 2;
// With one rail there is no faster one to keep data for. On a long path, TCP holds deliveries back for several round
// trips after a loss, and must have data to send meanwhile.
constexpr double kRoundTripsOnTheOnlyRail = 8;

constexpr double kGuessSeconds = 2e-4;  // the weight of the reported speed
constexpr double kMemorySeconds = 40e-3;
constexpr Time kStaleAfter = std::chrono::milliseconds(100);
constexpr double kStaleAfterStripes = 50;  // so that measuring a very slow lane costs little

}  // namespace

LaneMeter::LaneMeter(double guessedBytesPerSecond, bool alone)
    : LaneMeter(std::make_shared<History>(History{std::max(guessedBytesPerSecond, 1.0) * kGuessSeconds, kGuessSeconds,
                                                  alone ? kLargestLoneStripe : kLargestStripe})) {}

LaneMeter::LaneMeter(std::shared_ptr<History> history) : history_(std::move(history)) {
  history_->derive();
  sizeWindow();
}

void LaneMeter::History::derive() {
  rate = bytes / seconds;
  secondsPerByte = seconds / bytes;
  stripeBytes = static_cast<uint32_t>(std::clamp(rate * kStripeSeconds, kSmallestStripe, largestStripe));
}

void LaneMeter::onDelivered(size_t postedBytes, size_t wireBytes, Time postedAt, Time now) {
  // The first stripe may have waited for its connection, which says nothing about the rate.
  if (delivered_ > 0) {
    History& history = *history_;
    const double kept = now == history.updatedAt
                            ? 1
                            : std::max(kMemorySeconds / (kMemorySeconds + seconds(now - history.updatedAt)),
                                       std::min(1.0, kGuessSeconds / history.seconds));
    history.bytes = history.bytes * kept + base::toDouble(wireBytes);
    history.seconds = history.seconds * kept + seconds(now - std::max(postedAt, deliveredAt_));
    history.updatedAt = now;
  }
  inFlight_ -= postedBytes;
  delivered_ += wireBytes;
  deliveredAt_ = now;
  shortestRoundTrip_ = std::min(shortestRoundTrip_.value_or(Time::max()), now - postedAt);
  outdated_ = true;
}

bool LaneMeter::update() {
  if (!std::exchange(outdated_, false)) return false;
  history_->derive();
  sizeWindow();
  return true;
}

void LaneMeter::onDropped() {
  inFlight_ = delivered_ = 0;
  deliveredAt_ = history_->updatedAt = {};  // so that its rate is measured again
  shortestRoundTrip_.reset();
  sizeWindow();
}

void LaneMeter::sizeWindow() {
  const auto stripe = base::toDouble(stripeBytes());
  const double largest = std::max(kLargestWindow, kLeastStripesInLargestWindow * stripe);
  const double forPauses = std::clamp(rate() * kWindowSeconds, 2 * stripe, largest);
  const double roundTrips = history_->isOnlyRail ? kRoundTripsOnTheOnlyRail : kRoundTripsInWindow;
  const double forRoundTrips = roundTrips * rate() * seconds(shortestRoundTrip_.value_or(Time{}));
  // As in TCP's slow start, a new lane's window grows with what it has delivered.
  const double slowStart = kLargestStripe + base::toDouble(delivered_);
  window_ = static_cast<size_t>(std::min(std::max(forPauses, forRoundTrips), slowStart));
}

bool LaneMeter::fillsALongPath() const {
  constexpr Time kLongRoundTrip = std::chrono::milliseconds(2);
  return shortestRoundTrip_ > kLongRoundTrip && rate() * seconds(*shortestRoundTrip_) > kLargestWindow;
}

bool LaneMeter::isStale(Time now) const {
  const Time passedOver = now - history_->updatedAt;
  return inFlight_ == 0 && passedOver > kStaleAfter &&
         seconds(passedOver) * rate() > kStaleAfterStripes * kSmallestStripe;
}

std::optional<Choice> chooseStripe(std::span<const LaneMeter> lanes, link::LaneMask usable, const Demand& demand,
                                   Time now) {
  const size_t fewestBytes = demand.fewestBlocks * demand.blockBytes;
  const size_t mostBytes = demand.mostBlocks * demand.blockBytes;
  const auto bytesFor = [&](const LaneMeter& lane) { return std::clamp(lane.stripeBytes(), fewestBytes, mostBytes); };
  const auto choose = [&](size_t lane) {
    return Choice{lane, static_cast<uint32_t>(bytesFor(lanes[lane]) / demand.blockBytes)};
  };
  if (lanes.size() == 1) return usable[0] && lanes[0].hasRoom() ? std::optional(choose(0)) : std::nullopt;

  size_t best = lanes.size();
  double bestFinish = std::numeric_limits<double>::infinity();
  double soonestFinish = bestFinish;  // on any lane, with room or not
  double totalRate = 0;
  for (size_t index = 0; index < lanes.size(); ++index) {
    if (!usable[index]) continue;
    const LaneMeter& lane = lanes[index];
    const size_t bytes = bytesFor(lane);
    // Only a stripe that has others behind it is worth risking on a lane that was slow.
    if (lane.isStale(now) && demand.backlogBytes > 2 * bytes) return choose(index);

    const double finish = lane.secondsFor(lane.bytesAhead(demand.isLight) + bytes);
    totalRate += lane.rate();
    soonestFinish = std::min(soonestFinish, finish);
    if (lane.hasRoom() && finish < bestFinish) {
      best = index;
      bestFinish = finish;
    }
  }
  // A slower lane helps as long as it is through well before the others would be with the backlog.
  if (best == lanes.size() || 2 * (bestFinish - soonestFinish) * totalRate > base::toDouble(demand.backlogBytes))
    return std::nullopt;
  return choose(best);
}

}  // namespace weft::stripe
