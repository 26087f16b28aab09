#include "link/rail/rails.h"

namespace weft::link {

void Rails::open(const PeerInfo& remote) {
  table_.plan(remote);
  search_.start();
  if (const Result<void> opened = controlPaths_.openAll(); !opened) peer_.fail(opened.error());
  heartbeats_.startRound(true);
}

void Rails::onHeartbeat(const Heartbeat& heartbeat) {
  heartbeats_.onHeartbeat(heartbeat);
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (!table_.isUp(rail) && heartbeats_.monitor().latestEcho(rail) > staleUpTo_[rail]) bringUp(rail);
  }
  if (const std::optional<size_t> rail = search_.followBack(heartbeat)) startOver(*rail);
}

RailMask Rails::tick(ProbeRate rate) {
  RailMask lost;
  if (rate != ProbeRate::Off) {
    lost = takeDownFailedRails();
    probeOtherRails();
  }
  if (!device_.traits.cheapEndpoints) controlPaths_.replaceCloggedEndpoints(heartbeats_.lastHeardAt());
  table_.chooseControlRail();
  if (rate != ProbeRate::Off) skipStragglers();
  heartbeats_.tick(rate);
  return lost;
}

RailMask Rails::takeDownFailedRails() {
  RailMask lost;
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (!table_.isUp(rail)) continue;
    const bool lags = heartbeats_.monitor().detectFailure(rail);
    if (!lags && heartbeats_.silence() < kTotalSilence) continue;
    table_.setState(rail, lags ? RailState::Down : RailState::Silent);
    startOver(rail);
    lost.set(rail);
  }
  return lost;
}

void Rails::bringUp(size_t rail) {
  constexpr Time kFalseAlarmWithin = 100ms;
  const RailState state = table_.state(rail);
  const bool wasBlamed = state == RailState::Down || state == RailState::Skipped;
  if (wasBlamed && device_.now() - table_.changedAt(rail) < kFalseAlarmWithin)
    heartbeats_.monitor().raiseThreshold(rail);
  if (!table_.controlRail()) answeringSince_ = device_.now();
  table_.setState(rail, RailState::Up);
  noteDelivery(rail, 0);
  ready_ = ready_ || table_.allUp();
  peer_.wake();
}

void Rails::probeOtherRails() {
  const RailMask redirected = search_.tick();
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (redirected.test(rail)) {
      startOver(rail);
    } else if (!table_.isUp(rail) && controlPaths_.isDueToReopen(rail)) {
      probe(rail);
    }
  }
}

void Rails::probe(size_t rail) {
  controlPaths_.reopen(rail);
  heartbeats_.askSoon();
}

// Echoes of the rounds so far say nothing about the rail as it is now.
void Rails::startOver(size_t rail) {
  staleUpTo_[rail] = heartbeats_.monitor().round();
  probe(rail);
}

// A straggler is a rail that stays silent although the peer answers on others: at first contact, or after an outage.
void Rails::skipStragglers() {
  if (!table_.controlRail() || table_.allUp()) return;
  if (device_.now() - answeringSince_ < (ready_ ? 2 * kProbeInterval : device_.withinTimeout(1s, 2))) return;
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (table_.state(rail) == RailState::Connecting) table_.setState(rail, RailState::Skipped);
    if (table_.state(rail) == RailState::Silent) table_.setState(rail, RailState::Down);
  }
  if (!std::exchange(ready_, true)) peer_.wake();
}

}  // namespace weft::link
