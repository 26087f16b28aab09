#include "link/rail/heartbeats.h"

#include <algorithm>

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

void Heartbeats::onHeartbeat(const Heartbeat& heartbeat) {
  const bool probes = heartbeat.urgency == Heartbeat::Urgency::Probe;
  lastHeardAt_ = device_.now();
  peersIdleInterval_ = std::chrono::milliseconds(heartbeat.idleIntervalMs);
  if (probes) probeHeardAt_ = lastHeardAt_;
  if (monitor_.record(heartbeat.echoes)) silentSince_.reset();
  if (heartbeat.round <= heard_[heartbeat.rail]) return;
  heard_[heartbeat.rail] = heartbeat.round;
  if (heartbeat.urgency != Heartbeat::Urgency::None) answerDue_ = true;
  if (!probes) return;
  // The monitor remembers few rounds. So probes in quick succession get the last round again, with the new echo.
  device_.now() - roundAt_ < kFastPace.shortest ? queueOnAllRails() : startRound(false);
}

Time Heartbeats::idleInterval() const { return kIdlePace.with(device_.heartbeatLoad.rails); }

void Heartbeats::tick(ProbeRate rate) {
  if (rate == ProbeRate::Off) silentSince_.reset();
  const Time fast = kFastPace.with(device_.heartbeatLoad.fastRails);
  const Time idle = device_.withinTimeout(std::max(idleInterval(), peersIdleInterval_), 8);

  bool suspicious = silence() > fast;
  for (size_t rail = 0; rail < rails_.count(); ++rail) suspicious |= rails_.isUp(rail) && monitor_.lag(rail) > Time{};
  fast_ = rate != ProbeRate::Off && (rate == ProbeRate::Busy || suspicious) && silence() < kTotalSilence;

  const Time now = device_.now();
  if (now - roundAt_ < fast) return;
  const Time interval = fast_ ? fast : rails_.allUp() ? idle : std::min(idle, kIntervalWhileARailIsDown);
  const bool asking = rate != ProbeRate::Off && now - askedAt_ >= interval;
  if (asking || answerDue_) startRound(asking);
}

void Heartbeats::startRound(bool asking) {
  roundAt_ = device_.now();
  monitor_.startRound(roundAt_);
  asking_ = asking;
  answerDue_ = false;
  if (asking) askedAt_ = roundAt_;
  if (asking && !silentSince_) silentSince_ = roundAt_;
  queueOnAllRails();
}

void Heartbeats::queueOnAllRails() {
  for (size_t rail = 0; rail < rails_.count(); ++rail) unsent_.set(rail);
  peer_.wake();
}

void Heartbeats::sendUnsent(ControlPaths& paths, const PacketHeader& header) {
  using enum Heartbeat::Urgency;
  const Time now = device_.now();
  const auto intervalMs = static_cast<uint16_t>(idleInterval() / 1ms);
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (!unsent_.test(rail)) continue;
    const Path& nics = rails_.path(rail);
    const auto urgency = !rails_.isUp(rail) ? Probe : asking_ ? Answer : None;
    Heartbeat heartbeat{static_cast<uint8_t>(rail), nics.local, nics.remote, urgency, intervalMs, monitor_.round(), {}};
    for (const uint64_t round : heard_) heartbeat.echoes.push(round);
    ControlPath& path = paths[rail];
    if (Packet* packet = encodePacket(device_.packets, header, heartbeat)) {
      const bool sharesAQueue = urgency == Probe && !device_.traits.cheapEndpoints;
      unsent_[rail] = !(sharesAQueue ? path.sendUnlessOneIsPending(*packet, now) : path.send(*packet, now));
      packet->release();
    }
    if (unsent_.test(rail) && retriesAtEachPoll(path.backoff(), now)) peer_.wake();
  }
}

}  // namespace weft::link
