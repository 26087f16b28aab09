#include "link/rail/rail_tester.h"

#include <algorithm>
#include <utility>

namespace weft::link {
namespace {

constexpr size_t kMostTestsPerDevice = 8;
constexpr Time kPauseBetweenTestsInUse = 200ms;  // on one device
constexpr Time kLeastExtraStallTime = 200ms;
constexpr Time kMostExtraStallTime = 1600ms;
constexpr Time kExtraStallTimeLasts = 30s;
constexpr Time kTestsForgottenAfter = 10s;
constexpr unsigned kMostUnsurePasses = 6;
constexpr double kSuspiciousRateRatio = 4;

}  // namespace

Time RailTester::stallThreshold(size_t rail) const {
  const Record& record = records_[rail];
  const bool hasExtra = device_.now() - record.extraStallTimeAt < kExtraStallTimeLasts;
  return heartbeats_.monitor().leastThreshold() + (hasExtra ? record.extraStallTime : Time{});
}

void RailTester::onStall(size_t rail) {
  if (!rails_.isInUse(rail)) return;
  if (!rails_.hasAlternativeTo(rail)) return testInUse(rail);
  records_[rail].stalled = true;
  takeOut(rail);
  if (rails_.passes(rail) == Passes::AllSizes) rails_.setPasses(rail, Passes::Unknown);
}

void RailTester::onDamage(size_t rail, uint32_t count) {
  rails_.counters(rail).checksumFailures += count;
  if (!rails_.answers(rail)) return;
  // If every rail corrupts, they take turns, since one may let nothing through.
  if (rail == rails_.controlRail() && !rails_.isUp(rail)) rails_.preferForControl((rail + 1) % rails_.count());
  // The rest of one burst of damage is no further finding.
  if (rails_.fault(rail) == RailFault::Corrupting && !testing_[rail]) return;
  rails_.setPasses(rail, Passes::AllSizes);
  onFailed(rail, {RailFault::Corrupting});
}

void RailTester::takeOut(size_t rail) {
  stop(rail);
  if (!rails_.isUp(rail)) return;
  history_.onLeaving(rail);
  rails_.setState(rail, RailState::Suspect);
  heartbeats_.sendNews();
}

void RailTester::testInUse(size_t rail) {
  base::Backoff& testsInUse = records_[rail].testsInUse;
  if (!rails_.isUp(rail) || testing_[rail] || !testsInUse.due(device_.now())) return;
  if (device_.now() - testsInUse.nextTry() > kTestsForgottenAfter) testsInUse.reset();
  testsInUse.noteFailure(device_.now());
  device_.nextTestInUseAt = device_.now() + kPauseBetweenTestsInUse;
  start(rail);
}

void RailTester::onEcho(const ProbeEcho& echo) {
  if (!testing_[echo.test]) return;
  records_[echo.test].test->onEcho(echo);
  context_.peer.wake();
}

// Where probes share a connection with heartbeats, one that is too large shows only by silencing the rail.
void RailTester::onSilent(size_t rail, bool hasCarrier) {
  Record& record = records_[rail];
  if (testing_[rail] && record.test->hasLookedSound()) history_.onLookedSound(rail);
  const bool mayBeTheProbe = testing_[rail] && hasCarrier && !device_.traits.cheapEndpoints;
  const std::optional<Finding> finding = mayBeTheProbe ? record.test->sizeUnderTest() : std::nullopt;
  stop(rail);
  record.stalled = false;
  const size_t mtu = finding.value_or(Finding{}).failingMtu;
  if (std::exchange(record.silencedByMtu, mtu) == mtu && finding) onFailed(rail, *finding);
}

void RailTester::onPeerMoved(size_t rail) {
  if (testing_[rail]) records_[rail].test->reconnect();
}

void RailTester::tick() {
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (!seemsSlow(rail)) records_[rail].seemedFastAt = device_.now();
    if (rails_.isOneWay(rail) && !rails_.isInUse(rail)) {
      if (testing_[rail]) stop(rail);
      continue;
    }
    if (rails_.state(rail) != RailState::Suspect || testing_[rail] || device_.now() < history_.retestAt(rail)) continue;
    if (device_.railTests < kMostTestsPerDevice || !rails_.anyUp()) start(rail);
  }
  if (rails_.count() > 1 && rails_.leavesHost()) testIfWorse();
}

void RailTester::testIfWorse() {
  const Time now = device_.now();
  if (rails_.avoidsAny()) return waits_.skip(now);
  const std::optional<size_t> rail = rails_.controlRail();
  if (!rail || !rails_.isUp(*rail)) return;
  const bool mayStart = now >= device_.nextTestInUseAt && device_.railTests < kMostTestsPerDevice;
  if (!mayStart && !testing_[*rail]) return;
  const WaitWatch::Verdict verdict = std::max(waits_.judge(now), laneWaits_.judge(now));
  if (verdict != WaitWatch::Verdict::Usual && !stripesShowItSound(*rail)) {
    device_.nextTestInUseAt = now + kPauseBetweenTestsInUse;
    // A test that is under way may be past the stage that would find the cause.
    if (verdict == WaitWatch::Verdict::MuchWorse) stop(*rail);
    if (!testing_[*rail]) start(*rail);
    return rails_.avoidForControl(*rail, verdict == WaitWatch::Verdict::MuchWorse);
  }
  for (size_t other = 0; other < rails_.count() && mayStart; ++other) {
    // Traffic avoids a rail that may be slow, so no wait would prompt another test of it.
    const unsigned unsurePasses = records_[other].unsurePasses;
    if (keepsSeemingSlow(other) || (unsurePasses > 0 && unsurePasses < kMostUnsurePasses)) testInUse(other);
  }
}

// Lanes on several rails measure those against each other, and notice losses by themselves.
bool RailTester::stripesShowItSound(size_t rail) const {
  constexpr Time kRecently = 1s;
  const auto isMeasured = [&](size_t index) { return device_.now() - rails_.rateNotedAt(index) < kRecently; };
  bool anyOther = false;
  for (size_t other = 0; other < rails_.count(); ++other) anyOther |= other != rail && isMeasured(other);
  return anyOther && isMeasured(rail) && !keepsSeemingSlow(rail);
}

// The first rates are mostly the guesses that they began with.
bool RailTester::keepsSeemingSlow(size_t rail) const {
  constexpr Time kLongEnough = 300ms;
  return device_.now() - records_[rail].seemedFastAt > kLongEnough;
}

bool RailTester::seemsSlow(size_t rail) const {
  if (!rails_.isUp(rail) || rails_.rate(rail) == 0) return false;
  for (size_t other = 0; other < rails_.count(); ++other) {
    if (rails_.rate(other) > kSuspiciousRateRatio * rails_.rate(rail)) return true;
  }
  return false;
}

void RailTester::start(size_t rail) {
  Record& record = records_[rail];
  const bool isThorough = rails_.isUp(rail) || rails_.isBlamed(rail) || isGray(rails_.fault(rail));
  record.test =
      std::make_unique<RailTest>(context_, rail, isThorough ? std::optional(history_.holdDown(rail)) : std::nullopt);
  testing_.set(rail);
  context_.peer.wake();
}

void RailTester::stop(size_t rail) {
  if (testing_[rail] && records_[rail].test->mayLeaveADeadConnection()) {
    context_.paths.noteAbandoned(rail);
    heartbeats_.sendNews();
  }
  records_[rail].test.reset();
  testing_.reset(rail);
  rails_.setHeldDown(rail, false);
  rails_.avoidForControl(rail, false);
}

void RailTester::stopAll() {
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (testing_[rail]) stop(rail);
  }
}

void RailTester::advance(const PacketHeader& header) {
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    const std::optional<Finding> finding = testing_[rail] ? records_[rail].test->advance(header) : std::nullopt;
    if (testing_[rail]) rails_.setHeldDown(rail, records_[rail].test->isInHoldDown());
    if (!finding) continue;
    if (finding->fault == RailFault::None) {
      onPassed(rail, finding->isUnsure);
    } else if (!records_[rail].test->isConclusive()) {
      takeOut(rail);
    } else {
      onFailed(rail, *finding);
    }
  }
}

void RailTester::onPassed(size_t rail, bool isUnsure) {
  Record& record = records_[rail];
  record.unsurePasses = isUnsure ? record.unsurePasses + 1 : 0;
  stop(rail);
  if (rails_.isUp(rail)) return;
  if (std::exchange(record.stalled, false)) {
    const Time extra = stallThreshold(rail) - heartbeats_.monitor().leastThreshold();
    record.extraStallTime = std::clamp(2 * extra, kLeastExtraStallTime, kMostExtraStallTime);
    record.extraStallTimeAt = device_.now();
  }
  rails_.setState(rail, RailState::Up);
  history_.onBack(rail);
  heartbeats_.sendNews();
}

void RailTester::onFailed(size_t rail, const Finding& finding) {
  // The suspicion was right, so the next one deserves a test as soon as this one did.
  Record& record = records_[rail];
  if (rails_.fault(rail) == RailFault::None) waits_ = laneWaits_ = {};
  record.testsInUse.reset();
  record.unsurePasses = 0;
  record.extraStallTime = {};
  record.stalled = false;
  takeOut(rail);
  if (finding.fault == RailFault::SmallPacketsOnly) rails_.setPasses(rail, Passes::SmallPackets);
  history_.onFound(rail, finding, device_.status.crowded || heartbeats_.peerStatus().crowded);
  heartbeats_.sendNews();
}

}  // namespace weft::link
