// Which lane gets the next stripe, and how much. Lanes are judged by what they deliver, not by the speed they report.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "base/to_double.h"
#include "link/lane/out_lanes.h"

namespace weft::stripe {

using fabric::Time;

class LaneMeter {
 public:
  // A peer's only lane has nothing to share out, so it takes longer stripes.
  explicit LaneMeter(double guessedBytesPerSecond, bool alone = false);
  // For another lane of the same rail. They share one rate: judged alone, a lane that once waited for a CPU would be
  // passed over, and so never get to show that it is as fast as the others.
  [[nodiscard]] LaneMeter sibling() const { return LaneMeter(history_); }
  // Whether no other rail is in use. It holds for the siblings too.
  void setOnlyRail(bool isOnlyRail) { history_->isOnlyRail = isOnlyRail; }
  // For a lane whose thread is best left asleep. While idle, light traffic passes it over unless the others have long
  // queues.
  void keepInReserve() { isInReserve_ = true; }

  void onPosted(size_t bytes) { inFlight_ += bytes; }
  // A stripe that is to be packed is posted with a guess at its size on the wire.
  void onDelivered(size_t postedBytes, size_t wireBytes, Time postedAt, Time now);
  // Works the deliveries so far into the rate and the window. That takes divisions, so it is done once for many.
  // False if there were none.
  bool update();
  void onDropped();

  [[nodiscard]] double rate() const { return history_->rate; }  // bytes per second
  [[nodiscard]] double secondsFor(size_t bytes) const { return base::toDouble(bytes) * history_->secondsPerByte; }
  [[nodiscard]] size_t inFlight() const { return inFlight_; }
  // What a new stripe would have to wait for.
  [[nodiscard]] size_t bytesAhead(bool isLight) const {
    return isLight && inFlight_ == 0 && isInReserve_ ? kBytesToWake : inFlight_;
  }
  // A new lane begins with short stripes, in case its rate is far below the guess.
  [[nodiscard]] size_t stripeBytes() const { return std::min(history_->stripeBytes, kFirstStripe + delivered_); }
  // Whether the lane needs more in flight to stay busy.
  [[nodiscard]] bool hasRoom() const { return inFlight_ < window_; }
  // Whether the path holds so much that the socket's buffers, of a few MiB, may be what limits the lane.
  [[nodiscard]] bool fillsALongPath() const;
  // Whether it has been passed over for so long that its rate should be measured again.
  [[nodiscard]] bool isStale(Time now) const;

 private:
  static constexpr size_t kFirstStripe = size_t{64} * 1024;
  static constexpr size_t kBytesToWake = size_t{320} * 1024;

  struct History {
    double bytes;  // this and the next are sums that decay with time
    double seconds;
    double largestStripe;
    Time updatedAt{};
    bool isOnlyRail = false;

    // These follow from those, and are read far more often than they change.
    double rate = 0;
    double secondsPerByte = 0;
    size_t stripeBytes = 0;
    void derive();
  };

  explicit LaneMeter(std::shared_ptr<History> history);
  void sizeWindow();

  std::shared_ptr<History> history_;
  size_t inFlight_ = 0;
  size_t window_ = 0;
  size_t delivered_ = 0;  // since the lane was opened
  Time deliveredAt_{};
  std::optional<Time> shortestRoundTrip_;
  bool outdated_ = false;
  bool isInReserve_ = false;
};

// What there is to post next.
struct Demand {
  size_t blockBytes = 0;
  uint32_t fewestBlocks = 1;
  uint32_t mostBlocks = 1;
  size_t backlogBytes = 0;  // all that waits to be posted, this included
  bool isLight = false;     // not worth waking a thread for
};

struct Choice {
  size_t lane = 0;
  uint32_t blocks = 0;
};

// Picks the lane that would finish the stripe first. Nothing, if it is better to wait for a lane that is full now.
std::optional<Choice> chooseStripe(std::span<const LaneMeter> lanes, link::LaneMask usable, const Demand& demand,
                                   Time now);

}  // namespace weft::stripe
