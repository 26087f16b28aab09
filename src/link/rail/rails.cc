#include "link/rail/rails.h"

#include "base/log.h"

namespace weft::link {
namespace {

// A rail that answers on a new connection this soon was never dead.
constexpr Time kFalseAlarmWithin = 100ms;
// Longer than TCP takes to send a lost request for a connection again.
constexpr Time kSilenceOfADeadRail = 1600ms;
// The probes of a test may keep heartbeats waiting.
constexpr Time kLeastLagOfASuspect = 400ms;
// After this, the rails in use may not deliver, whatever their heartbeats and tests say.
constexpr Time kLongStall = 2s;
constexpr Time kLeastTotalSilence = 400ms;  // under a short peer timeout, which must leave time for new connections
constexpr Time kWaitForUnexpected = 50ms;   // for a better rail that may well not work; see Path::expected

}  // namespace

void Rails::open(const PeerInfo& own, const PeerInfo& remote) {
  table_.plan(own, remote);
  if (remote.wantsFewRails) controlPaths_.setPeersSupply(fabric::Supply::Low);
  search_.start();
  anyUpAt_ = device_.now();
  if (const Result<void> opened = controlPaths_.openAll(); !opened) peer_.fail(opened.error());
  heartbeats_.startRound(true);
}

void Rails::onHeartbeat(const Heartbeat& heartbeat) {
  if (heartbeats_.onHeartbeat(heartbeat)) readReports(heartbeat);
  for (const ProbeEcho& echo : heartbeat.probeEchoes) tester_.onEcho(echo);
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (!table_.answers(rail) && heartbeats_.monitor().latestEcho(rail) > staleUpTo_[rail] && hasCarrier(rail)) {
      onAnswer(rail);
    }
  }
  for (size_t nic = 0; nic < std::min(heartbeat.abandoned.size(), device_.nics.size()); ++nic) {
    for (uint8_t& known = abandonedByPeer_[nic]; static_cast<int8_t>(heartbeat.abandoned[nic] - known) > 0; ++known)
      noteDeadConnection(nic);
  }
  if (const std::optional<size_t> rail = search_.followBack(heartbeat)) startOver(*rail);
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (table_.path(rail).local == heartbeat.toNic && table_.path(rail).remote == heartbeat.fromNic)
      controlPaths_.noteHeard(rail);
  }
}

void Rails::readReports(const Heartbeat& heartbeat) {
  controlPaths_.setPeersSupply(heartbeat.status.supply);
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    const Path& path = table_.path(rail);
    const FaultyRail* blamed = nullptr;
    for (const FaultyRail& faulty : heartbeat.faulty) {
      if (faulty.from == path.remote && faulty.to == path.local) blamed = &faulty;
    }
    table_.setFaultAtPeer(rail, blamed);
    history_.onFoundByPeer(
        rail, blamed != nullptr ? Finding{blamed->fault, blamed->passingMtu, blamed->failingMtu} : Finding{});
    const uint32_t damaged = rail < heartbeat.echoes.size() ? heartbeat.echoes[rail].damaged : 0;
    if (damaged <= damagedPackets_[rail]) continue;
    tester_.onDamage(rail, damaged - std::exchange(damagedPackets_[rail], damaged));
    damaged_.set(rail);
    peer_.wake();
  }
  if (heartbeat.status.withoutCarrier != 0) takeDownWithoutCarrier();
}

void Rails::onControlAddresses(const ControlAddresses& addresses) {
  const ControlAddresses old = table_.controlAddresses();
  if (addresses.version <= old.version || addresses.byNic.size() != old.byNic.size()) return;
  table_.setControlAddresses(addresses);
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    const size_t nic = table_.path(rail).remote;
    if (addresses.byNic[nic] == old.byNic[nic]) continue;
    controlPaths_.onEndpointReplaced(rail);
    tester_.onPeerMoved(rail);
  }
  heartbeats_.sendNews();
}

void Rails::onControlEndpointReplaced(size_t nic) {
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (table_.path(rail).local == nic) controlPaths_.onEndpointReplaced(rail);
  }
  heartbeats_.startRound(peer_.inUse());
}

// The peer chooses its rails by itself, so it may have used one that never answered us.
void Rails::abandon() {
  const bool hasLeftInOrder = peer_.hasExited() && !peer_.inUse();
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (peer_.hasExited()) controlPaths_[rail].markGone();
    if (!hasLeftInOrder || (table_.path(rail).proven && !table_.isUp(rail)))
      noteDeadConnection(table_.path(rail).local);
  }
}

void Rails::noteDeadConnection(size_t nic) {
  if (device_.traits.cheapEndpoints) device_.controlEndpoints[nic]->noteDeadConnection(device_.now());
}

void Rails::tick(HeartbeatRate rate, Time stalledFor) {
  if (rate != HeartbeatRate::Off) {
    const bool isStalled = stalledFor > device_.withinTimeout(kLongStall, 6);
    takeDownFailedRails();
    wakeDormantRails(isStalled);
    attendToSilentRails(isStalled);
    skipStragglers();
  }
  for (size_t rail = 0; rail < table_.count() && rate == HeartbeatRate::Off; ++rail) {
    if (controlPaths_.closeIfUnanswered(rail)) heartbeats_.sendNews();
  }
  if (!device_.traits.cheapEndpoints) controlPaths_.replaceCloggedEndpoints(heartbeats_.lastHeardAt());
  table_.chooseRails();
  if (peer_.inUse() || rate == HeartbeatRate::Busy || (rate == HeartbeatRate::Idle && !table_.controlRail())) {
    tester_.tick();
  } else {
    tester_.stopAll();
  }
  heartbeats_.tick(rate);
}

bool Rails::hasCarrier(size_t rail) const {
  const Path& path = table_.path(rail);
  return (device_.status.withoutCarrier & fabric::nicBit(path.local)) == 0 &&
         (heartbeats_.peerStatus().withoutCarrier & fabric::nicBit(path.remote)) == 0;
}

void Rails::takeDownFailedRails() {
  if (device_.status.withoutCarrier != 0) takeDownWithoutCarrier();
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (!table_.answers(rail)) continue;
    if (heartbeats_.monitor().detectFailure(rail, table_.isInUse(rail) ? Time{} : kLeastLagOfASuspect)) {
      takeDown(rail, RailState::Down);
    } else if (heartbeats_.silence() >=
               std::max(device_.withinTimeout(kTotalSilence, 6), kLeastTotalSilence) + device_.retransmitsAfter()) {
      takeDown(rail, RailState::Silent);
    }
  }
}

// The last rails are left to ride it out.
void Rails::takeDownWithoutCarrier() {
  RailMask cut;
  bool anyOther = false;
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (!table_.answers(rail)) continue;
    cut[rail] = !hasCarrier(rail);
    anyOther |= hasCarrier(rail);
  }
  for (size_t rail = 0; rail < table_.count() && anyOther; ++rail) {
    if (cut[rail]) takeDown(rail, RailState::Down);
  }
  for (size_t rail = 0; rail < table_.count() && anyOther; ++rail) {
    if (cut[rail]) history_.onFound(rail, {RailFault::NoCarrier});
  }
}

void Rails::takeDown(size_t rail, RailState to) {
  if (to == RailState::Down && table_.isUp(rail)) history_.onLeaving(rail);
  table_.setState(rail, to);
  tester_.onSilent(rail, hasCarrier(rail));
  noteDeadConnection(table_.path(rail).local);
  startOver(rail);
}

void Rails::onAnswer(size_t rail) {
  constexpr Time kOutageWorthAWarning = 2s;
  const RailState from = table_.state(rail);
  const Time absence = device_.now() - table_.changedAt(rail);
  bool isFirst = true;
  for (size_t other = 0; other < table_.count(); ++other) isFirst &= !table_.answers(other);
  if (isFirst) answeringSince_ = device_.now();
  if (isFirst && from == RailState::Silent && absence + kTotalSilence >= kOutageWorthAWarning) {
    base::warn("{} did not answer on any rail ({}) for {:.1f} s; traffic goes on", peer_.name(), table_.describeAll(),
               seconds(absence + kTotalSilence));
  }

  table_.setState(rail, from == RailState::Connecting ? RailState::Up : RailState::Suspect);
  noteDelivery(rail, 0);
  if (from == RailState::Connecting) return skipStragglers();
  noteDeadConnection(table_.path(rail).local);  // a replacement also takes the rail back to the shared endpoint
  if (from != RailState::Down) return;
  if (absence < kFalseAlarmWithin + device_.retransmitsAfter() && table_.fault(rail) != RailFault::NoCarrier) {
    heartbeats_.monitor().raiseThreshold(rail);
  } else {
    history_.onOutageEnded(rail, device_.status.crowded || heartbeats_.peerStatus().crowded);
  }
}

void Rails::wakeDormantRails(bool isStalled) {
  constexpr Time kWakeAfter = 250ms;
  if (table_.anyUp()) anyUpAt_ = device_.now();
  if (!isStalled && device_.now() - anyUpAt_ <= kWakeAfter) return;
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (table_.state(rail) != RailState::Dormant) continue;
    table_.setState(rail, RailState::Connecting);
    startOver(rail);  // the search may have aimed it elsewhere
  }
}

void Rails::attendToSilentRails(bool isStalled) {
  const RailMask redirected = search_.tick();
  const std::optional<size_t> newTurn = controlPaths_.passTurn(isStalled);
  const bool crowded = device_.status.crowded || heartbeats_.peerStatus().crowded;
  // A lane that delivers keeps the rails up, even if the connections of all their heartbeats are stuck.
  const bool isUnheard =
      heartbeats_.peerIsUrgent() && heartbeats_.unansweredFor() > device_.withinTimeout(kLongStall, 3);
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    if (isUnheard && table_.answers(rail) && controlPaths_.isDueToReopen(rail)) reopen(rail);
    const bool regainedCarrier = withoutCarrier_[rail] && hasCarrier(rail);
    withoutCarrier_[rail] = !hasCarrier(rail);
    if (table_.answers(rail) || table_.state(rail) == RailState::Dormant) continue;
    if (redirected.test(rail)) {
      startOver(rail);
    } else if (regainedCarrier || rail == newTurn || controlPaths_.isDueToReopen(rail)) {
      reopen(rail);
    }
    // The other rails must have answered for that long, or else the peer may be the cause.
    const Time unansweredFor = heartbeats_.monitor().heardUpTo() - std::max({table_.changedAt(rail), answeringSince_,
                                                                             heartbeats_.monitor().echoedAt(rail)});
    if (table_.state(rail) == RailState::Down && table_.fault(rail) == RailFault::None &&
        unansweredFor >= kSilenceOfADeadRail * (crowded ? 3 : 1)) {
      history_.onFound(rail, {RailFault::Silent});
    }
  }
}

void Rails::reopen(size_t rail) {
  if (device_.traits.cheapEndpoints && controlPaths_[rail].connectedAt()) {
    controlPaths_.noteAbandoned(rail);
    if (!peer_.inUse()) heartbeats_.sendNews();  // no further round may be due
  }
  controlPaths_.reopen(rail);
  heartbeats_.askSoon();
}

// Echoes of the rounds so far say nothing about the rail as it is now.
void Rails::startOver(size_t rail) {
  staleUpTo_[rail] = heartbeats_.monitor().round();
  controlPaths_[rail].dropWaitingPackets();
  reopen(rail);
}

// Whether traffic should not begin before this rail has answered.
bool Rails::waitsFor(size_t rail) const {
  const Path& path = table_.path(rail);
  if (table_.state(rail) != RailState::Connecting || !hasCarrier(rail)) return false;
  const uint8_t tierInUse = table_.path(*table_.controlRail()).tier;
  if (path.expected) return path.tier <= tierInUse;
  return path.tier < tierInUse && device_.now() - answeringSince_ < kWaitForUnexpected;
}

// A straggler is a rail that stays silent although the peer answers on others: at first contact, or after an outage.
void Rails::skipStragglers() {
  if (!table_.controlRail() || (ready_ && table_.allUp())) return;
  bool waits = false;
  for (size_t rail = 0; rail < table_.count(); ++rail) {
    const Time waited = device_.now() - std::max(answeringSince_, table_.changedAt(rail));
    const bool isNew = table_.state(rail) == RailState::Connecting;
    if (isNew ? waited >= device_.withinTimeout(1s, 2)
              : table_.state(rail) == RailState::Silent && waited >= 2 * kReopenInterval) {
      table_.setState(rail, isNew ? RailState::Skipped : RailState::Down);
      history_.onSkipped(rail);
    }
    waits |= waitsFor(rail);
  }
  if (!waits && !std::exchange(ready_, true)) peer_.wake();
}

}  // namespace weft::link
