#include "link/rail/rail_test.h"

#include <algorithm>
#include <array>
#include <utility>

namespace weft::link {
namespace {

// The first only shows that the connection works. The others are in use on Ethernet, in tunnels and clouds, and on
// IPoIB.
constexpr std::array<size_t, 19> kMtus{256,  576,  1280, 1400, 1420, 1450, 1460, 1492, 1500, 1600,
                                       2044, 4092, 4200, 8192, 8500, 8896, 8950, 9000, 9216};
constexpr unsigned kLossesOfOneSize = 6;  // in a row, each on a new connection
constexpr unsigned kLossesOfALossyRail = 3;
constexpr Time kTimeOfASlowProbe = 25ms;
constexpr unsigned kSlowProbesOfASlowRail = 4;  // in a row
constexpr size_t kProbesOfASoundRail = 60;
constexpr size_t kQuickProbes = 400;  // enough to meet a loss of 1%
constexpr Time kQuickProbesFor = 400ms;
constexpr Time kLongestProbePause = 20ms;
// A train can overflow a short queue by itself, so it gets time for TCP to repair that.
constexpr Time kExtraMarginForTrains = 400ms;
// A rail that is less slow than this is still worth its share of stripes.
constexpr double kTimesTooSlow = 5;
constexpr double kTimesTooSlowForControl = 2.5;

}  // namespace

RailTest::RailTest(Context& context, size_t rail, std::optional<Time> holdDown)
    : context_(context), rail_(rail), holdDown_(holdDown) {
  if (!isConclusive()) stage_ = Stage::Loss;
  reconnect();
  ++device_.railTests;
}

RailTest::~RailTest() {
  if (stage_ != Stage::HoldDown) --device_.railTests;
}

// Our own traffic can make a rail look lossy or slow. So one that can be spared is only taken out, and tested again.
bool RailTest::isConclusive() const { return !context_.rails.isUp(rail_) || !context_.rails.hasAlternativeTo(rail_); }

void RailTest::reconnect() {
  if (mayLeaveADeadConnection()) context_.paths.noteAbandoned(rail_);
  if (!context_.paths.openSeparately(ownPath_, rail_)) ownPath_.close();
  nextTrainAt_ = device_.now();
}

std::optional<Finding> RailTest::advance(const PacketHeader& header) {
  if (!nextTrainAt_) {
    const bool timesTrains = stage_ == Stage::Speed || stage_ == Stage::OtherSpeed;
    const Time margin = context_.monitor.leastThreshold() + (timesTrains ? kExtraMarginForTrains : Time{});
    ProbeTrain::State state = train_.state(context_.monitor.heardUpTo(currentRail()), margin);
    if (!context_.rails.answers(currentRail())) state = ProbeTrain::State::Lost;
    if (state != ProbeTrain::State::UnderWay) {
      nextTrainAt_ = device_.now();
      if (auto finding = state == ProbeTrain::State::Arrived ? onArrived() : onLost()) return finding;
    }
  }
  if (nextTrainAt_ && device_.now() >= *nextTrainAt_) startTrain();
  if (nextTrainAt_) return std::nullopt;
  ControlPath& path = currentRail() == rail_ && ownPath_.tx() != nullptr ? ownPath_ : context_.paths[currentRail()];
  if (train_.post(path, header)) context_.peer.wake();
  return std::nullopt;
}

void RailTest::enter(Stage stage) {
  if (stage_ == Stage::HoldDown) ++device_.railTests;
  if (stage == Stage::HoldDown) --device_.railTests;
  stage_ = stage;
  stageAt_ = device_.now();
  step_ = losses_ = lossesInARow_ = 0;
  passingMtu_ = lostMtu_ = 0;
  speed_ = SpeedTest(isConclusive());
  deliveredBefore_ = context_.rails.counters(rail_).deliveredBytes;
  otherDeliveredBefore_ = context_.rails.counters(other_).deliveredBytes;
}

void RailTest::startTrain() {
  nextTrainAt_.reset();
  trainAt_ = device_.now();
  const size_t largest = probeBytes(kMtus.back());
  switch (stage_) {
    case Stage::Sizes:
      return train_.start(1, probeBytes(nextMtu()));
    case Stage::Loss:
    case Stage::HoldDown:
      // Large packets are lost more often, but they would take bandwidth from a rail that is in use.
      return train_.start(1, context_.rails.isInUse(rail_) ? probeBytes(kMtus.front()) : largest);
    case Stage::Speed:
    case Stage::OtherSpeed: {
      const size_t packetBytes = std::min(largest, speed_.trainBytes() / 2);
      return train_.start(speed_.trainBytes() / packetBytes, packetBytes);
    }
  }
}

// Below a size that was lost, the steps are finer.
size_t RailTest::nextMtu() const {
  constexpr size_t kFineStep = 100;
  const size_t next = *std::ranges::upper_bound(kMtus, passingMtu_);
  return passingMtu_ > 0 && next <= lostMtu_ ? std::min(next, (passingMtu_ / kFineStep + 1) * kFineStep) : next;
}

// So that the IP packet has that size on tcp: IP's header, TCP's with timestamps, and libfabric's.
size_t RailTest::probeBytes(size_t mtu) const {
  const bool isV6 = device_.nics[context_.rails.path(rail_).local].ip.family == base::IpAddress::Family::V6;
  return std::min(mtu - (isV6 ? 40 : 20) - 32 - 16, device_.packetBytes);
}

std::optional<Finding> RailTest::onArrived() {
  ++step_;
  const bool wasSlow = device_.now() - trainAt_ > context_.monitor.shortestRoundTrip() + kTimeOfASlowProbe;
  slowInARow_ = wasSlow ? slowInARow_ + 1 : 0;
  hasLookedSound_ |= ++arrivedInARow_ >= kProbesOfASoundRail;
  lossesInARow_ = 0;
  switch (stage_) {
    case Stage::Sizes:
      passingMtu_ = nextMtu();
      if (passingMtu_ < kMtus.back() && probeBytes(passingMtu_) < device_.packetBytes) return std::nullopt;
      context_.rails.setPasses(rail_, Passes::AllSizes);
      if (!holdDown_) return Finding{};
      enter(Stage::Loss);
      return std::nullopt;
    case Stage::Loss:
      // Each loss makes the stage longer, since one alone proves nothing.
      if (step_ < kQuickProbes * (1 + losses_) && device_.now() - stageAt_ < kQuickProbesFor * (1 + losses_)) {
        return std::nullopt;
      }
      return afterLoss();
    case Stage::Speed:
    case Stage::OtherSpeed:
      speed_.add(train_.bytes(), train_.duration(), std::max(train_.duration(), device_.clock.exactNow() - trainAt_));
      return speed_.outcome() != SpeedTest::Outcome::Open ? afterSpeed() : std::nullopt;
    case Stage::HoldDown:
      return holdDown();
  }
  return std::nullopt;
}

std::optional<Finding> RailTest::onLost() {
  ++losses_;
  arrivedInARow_ = 0;
  ++lossesInARow_;
  if (stage_ == Stage::OtherSpeed) return compareWith(0);
  if (stage_ == Stage::Sizes) {
    // Losses of sizes that passed in the end. One more is allowed, for the size at which the steps became finer.
    if (losses_ - lossesInARow_ > kLossesOfALossyRail) return lossOrSlowness();
    if (lossesInARow_ == kLossesOfOneSize) return sizeUnderTest().value_or(lossOrSlowness());
    lostMtu_ = std::max(lostMtu_, nextMtu());
    if (ownPath_.connectedAt()) reconnect();
    return std::nullopt;
  }
  if (stage_ == Stage::Loss) stageAt_ = device_.now();
  if (losses_ < kLossesOfALossyRail - (isConclusive() ? 0 : 1)) return std::nullopt;
  // TCP would have repaired a loss by now. The rail's MTU may have shrunk since it was tested.
  if (lossesInARow_ > 1 && isConclusive() && !std::exchange(hasStartedOver_, true)) {
    reconnect();
    enter(Stage::Sizes);
    return std::nullopt;
  }
  return lossOrSlowness();
}

// A very slow link loses packets too, since its queue overflows.
Finding RailTest::lossOrSlowness() const {
  return {slowInARow_ >= kSlowProbesOfASlowRail ? RailFault::Slow : RailFault::Lossy};
}

std::optional<Finding> RailTest::sizeUnderTest() const {
  // One that got no connection, as for lack of descriptors, says nothing about its size.
  if (stage_ != Stage::Sizes || passingMtu_ == 0 || !train_.wasPosted()) return std::nullopt;
  return Finding{.fault = RailFault::SmallPacketsOnly, .passingMtu = passingMtu_, .failingMtu = nextMtu()};
}

// Compares with the sound rail of the best tier, and preferably with the control rail, which has traffic.
std::optional<Finding> RailTest::afterLoss() {
  const RailTable& rails = context_.rails;
  std::optional<size_t> best;
  const auto drawbacks = [&](size_t rail) { return std::pair(rails.path(rail).tier, rail != rails.controlRail()); };
  for (size_t rail = 0; rail < rails.count(); ++rail) {
    if (rail != rail_ && rails.isUp(rail) && (!best || drawbacks(rail) < drawbacks(*best))) best = rail;
  }
  if (!best) return compareWith(0);
  other_ = *best;
  enter(Stage::Speed);
  return std::nullopt;
}

// Trains share a rail with its traffic, so both count. The doubt goes to the tested rail: it is credited with its best
// train, and the other rail with its worst.
std::optional<Finding> RailTest::afterSpeed() {
  const double otherDataRate = dataRate(other_, otherDeliveredBefore_);
  if (stage_ == Stage::OtherSpeed) {
    const double claimed = context_.rails.speedMbps(other_) * 1e6 / 8;
    mayBeSlow_ = (std::min(speed_.bestRate(), claimed) + otherDataRate) * claimedShare() > kTimesTooSlow * rate_;
    return compareWith(std::min(speed_.worstRate(), claimed) + otherDataRate);
  }
  // A busy host makes trains unsteady, but it does not hold up every short one.
  constexpr double kLeastRateOfABusyHost = 12e6;
  if (speed_.outcome() == SpeedTest::Outcome::TooFastToTime) return compareWith(0);
  wasUnsteady_ = speed_.outcome() == SpeedTest::Outcome::Unsteady && isConclusive();
  if (wasUnsteady_ && speed_.middleRate() > kLeastRateOfABusyHost) return compareWith(0);
  rate_ = (wasUnsteady_ ? speed_.middleRate() : speed_.bestRate()) + dataRate(rail_, deliveredBefore_);
  if (otherDataRate > kTimesTooSlow * rate_) return compareWith(otherDataRate);
  enter(Stage::OtherSpeed);
  return std::nullopt;
}

double RailTest::dataRate(size_t rail, uint64_t bytesBefore) const {
  const Time span = std::max<Time>(device_.now() - stageAt_, 10ms);
  return static_cast<double>(context_.rails.counters(rail).deliveredBytes - bytesBefore) / seconds(span);
}

// A rail that says that it is slower than the other may be so.
double RailTest::claimedShare() const {
  return std::min(1.0, (context_.rails.speedMbps(rail_) + 1.0) / (context_.rails.speedMbps(other_) + 1.0));
}

// `otherRate` is zero if it is not known.
std::optional<Finding> RailTest::compareWith(double otherRate) {
  RailTable& rails = context_.rails;
  if (otherRate * claimedShare() > kTimesTooSlow * rate_) {
    return Finding{.fault = RailFault::Slow, .rate = rate_, .otherRate = otherRate, .isUnsure = wasUnsteady_};
  }
  mayBeSlow_ |= otherRate * claimedShare() > kTimesTooSlowForControl * rate_;
  if (otherRate > kTimesTooSlowForControl * rate_ && rails.isInUse(other_)) rails.preferForControl(other_);
  enter(Stage::HoldDown);
  return holdDown();
}

std::optional<Finding> RailTest::holdDown() {
  // With no rail up, there is nothing better to hold it down for.
  if (device_.now() - startedAt_ >= holdDown_ || context_.rails.isUp(rail_) || !context_.rails.anyUp())
    return Finding{.isUnsure = mayBeSlow_};
  nextTrainAt_ = device_.now() + std::clamp<Time>((device_.now() - stageAt_) / 500, 1ms, kLongestProbePause);
  return std::nullopt;
}

}  // namespace weft::link
