#include "link/rail/heartbeats.h"

#include <algorithm>
#include <utility>

namespace weft::link {
namespace {

// The time between rounds grows with the number of rails that the whole device serves, between these bounds.
struct Pace {
  Time shortest;
  Time perRail;
  Time longest;

  [[nodiscard]] Time with(size_t rails) const {
    return std::clamp(perRail * static_cast<int64_t>(rails), shortest, longest);
  }
};
constexpr Pace kFastPace{20ms, 250us, 150ms};
constexpr Pace kIdlePace{500ms, 20ms, 60s};
constexpr Time kIntervalWhileARailIsDown = 250ms;

}  // namespace

bool Heartbeats::onHeartbeat(const Heartbeat& heartbeat) {
  const bool isUrgent = heartbeat.urgency == Heartbeat::Urgency::AtOnce;
  lastHeardAt_ = device_.clock.exactNow();
  peersIdleInterval_ = std::chrono::milliseconds(heartbeat.idleIntervalMs);
  addressesKnownToPeer_ = std::max(addressesKnownToPeer_, heartbeat.knownAddresses);
  if (isUrgent) urgentHeardAt_ = lastHeardAt_;
  if (monitor_.record(heartbeat.echoes, lastHeardAt_)) silentSince_.reset();
  if (echoes_.note(heartbeat, lastHeardAt_)) {
    if (heartbeat.urgency != Heartbeat::Urgency::None) answerDue_ = true;
    if (isUrgent) sendNews();
  }
  if (heartbeat.round < peersRound_) return false;
  peersRound_ = heartbeat.round;
  peerStatus_ = heartbeat.status;
  return true;
}

void Heartbeats::onProbe(const Probe& probe) {
  if (!echoes_.note(probe, device_.clock.refresh())) return;
  // Probes can come so fast that their echoes would flood a slow rail.
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (rails_.answers(rail) && monitor_.lag(rail) == Time{} && rails_.fault(rail) != RailFault::Slow)
      unsent_.set(rail);
  }
  peer_.wake();
}

// The peer sends again at once, so a rail that damages everything would keep both ends spinning without the pause.
void Heartbeats::onDamagedPacket(size_t rail, size_t nic) {
  constexpr Time kLeastPause = 2ms;
  if (!echoes_.noteDamage(rail, nic)) return;
  answerDue_ = true;
  if (device_.now() - std::exchange(damageReportedAt_, device_.now()) >= kLeastPause) sendNews();
}

// The monitor remembers few rounds. So news in quick succession gets the last round again.
void Heartbeats::sendNews() { device_.now() - roundAt_ < kFastPace.shortest ? queueOnAllRails() : startRound(fast_); }

bool Heartbeats::anyRailLags() const {
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (rails_.answers(rail) && monitor_.lag(rail) > Time{}) return true;
  }
  return false;
}

Time Heartbeats::idleInterval() const { return kIdlePace.with(device_.heartbeatLoad.rails); }

void Heartbeats::tick(HeartbeatRate rate) {
  if (rate == HeartbeatRate::Off) silentSince_.reset();
  const Time fast = kFastPace.with(device_.heartbeatLoad.fastRails);
  const Time idle = device_.withinTimeout(std::max(idleInterval(), peersIdleInterval_), 8);

  const bool suspicious = silence() > fast || anyRailLags();
  fast_ = rate != HeartbeatRate::Off && (rate == HeartbeatRate::Busy || suspicious) && silence() < kTotalSilence;

  const Time now = device_.now();
  const Time interval = fast_ ? fast : rails_.allUp() ? idle : std::min(idle, kIntervalWhileARailIsDown);
  const bool asking = rate != HeartbeatRate::Off && now - askedAt_ >= interval;
  // Rounds that only carry news, as of a carrier that flaps, must not put off for ever the one that asks.
  if (now - roundAt_ < fast && !(asking && !asking_ && !silentSince_)) return;
  if (asking || answerDue_) startRound(asking);
}

void Heartbeats::startRound(bool asking) {
  roundAt_ = device_.clock.exactNow();
  monitor_.startRound(roundAt_);
  asking_ = asking;
  answerDue_ = false;
  if (asking) askedAt_ = roundAt_;
  if (asking && !silentSince_) silentSince_ = unansweredSince_ = roundAt_;
  queueOnAllRails();
}

void Heartbeats::queueOnAllRails() {
  for (size_t rail = 0; rail < rails_.count(); ++rail) unsent_[rail] = rails_.state(rail) != RailState::Dormant;
  peer_.wake();
}

Heartbeat Heartbeats::commonPart() const {
  Heartbeat heartbeat;
  heartbeat.idleIntervalMs = static_cast<uint16_t>(idleInterval() / 1ms);
  heartbeat.round = monitor_.round();
  heartbeat.knownAddresses = rails_.controlAddresses().version;
  heartbeat.status = device_.status;
  echoes_.fillIn(heartbeat, device_.now());
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    const Finding& finding = rails_.finding(rail);
    if (!rails_.isBlamed(rail) && !isGray(finding.fault)) continue;
    heartbeat.faulty.push(rails_.path(rail).local, rails_.path(rail).remote, finding.fault,
                          static_cast<uint16_t>(finding.passingMtu), static_cast<uint16_t>(finding.failingMtu),
                          rails_.state(rail) == RailState::Down);
  }
  return heartbeat;
}

void Heartbeats::sendUnsent(ControlPaths& paths, const PacketHeader& header) {
  using enum Heartbeat::Urgency;
  const Time now = device_.now();
  Heartbeat heartbeat = commonPart();
  heartbeat.abandoned = paths.abandoned();
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (!unsent_.test(rail)) continue;
    heartbeat.rail = static_cast<uint8_t>(rail);
    heartbeat.fromNic = rails_.path(rail).local;
    heartbeat.toNic = rails_.path(rail).remote;
    heartbeat.urgency = !rails_.answers(rail) ? AtOnce : asking_ ? Answer : None;
    ControlPath& path = paths[rail];
    if (Packet* packet = encodePacket(device_.packets, header, heartbeat)) {
      const bool mayClog = (heartbeat.urgency == AtOnce && !device_.traits.cheapEndpoints) || rails_.isOneWay(rail);
      unsent_[rail] =
          !(mayClog ? path.sendUnlessOneIsPending(*packet, now) : path.send(PacketKind::Heartbeat, *packet, now));
      packet->release();
    }
    if (!unsent_.test(rail)) {
      if (addressesKnownToPeer_ < device_.info.control.version) sendAddresses(path, header);
    } else if (rails_.isUnlikely(rail) || path.tx() == nullptr) {
      unsent_.reset(rail);
    } else if (retriesAtEachPoll(path.backoff(), now)) {
      peer_.wake();
    }
  }
}

void Heartbeats::sendAddresses(ControlPath& path, const PacketHeader& header) {
  if (Packet* packet = encodePacket(device_.packets, header, device_.info.control)) {
    path.send(PacketKind::Heartbeat, *packet, device_.now());
    packet->release();
  }
}

}  // namespace weft::link
