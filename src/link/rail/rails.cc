#include "link/rail/rails.h"

#include <algorithm>

#include "base/log.h"

namespace weft::link {
namespace {

constexpr Time kCloseInterval = 20ms;
constexpr Time kCloseIntervalPerRail = 250us;
constexpr Time kSlowestCloseInterval = 150ms;
constexpr Time kCalmInterval = 500ms;
constexpr Time kCalmIntervalPerRail = 20ms;
constexpr Time kSlowestCalmInterval = 60s;
constexpr Time kProbeRoundInterval = 250ms;

// When no rail answers, the peer may just be busy. After this long, try fresh connections.
constexpr Time kTotalSilence = 1s;
constexpr Time kOutageWorthAWarning = 2s;
// A connection into a black hole backs off for minutes, so each probe makes a new one.
constexpr Time kProbeInterval = 2s;
constexpr Time kQuickestProbes = 500ms;  // under a short timeout
constexpr Time kFirstTurn = 300ms;
constexpr Time kSettlingTime = 1s;
constexpr Time kCloggedAfter = 400ms;
constexpr Time kSoonEnoughForPardon = 100ms;

std::string describeNic(const fabric::Nic& nic) {
  const std::string name = base::printable(nic.name);
  return nic.ip.family == base::IpAddress::Family::None ? name : base::format("{} ({})", name, nic.ip.text());
}

}  // namespace

void Rails::open(const PeerInfo& remote) {
  remote_ = &remote;
  std::vector<base::IpAddress> addresses;
  std::vector<std::string> names;
  for (const fabric::Nic& nic : remote.nics) {
    addresses.push_back(nic.ip);
    names.push_back(describeNic(nic));
  }
  paths_ = planPaths(device_.nics, addresses);
  if (paths_.empty()) {
    peer_.fail({Status::InvalidUsage,
                base::format("{} has only {}, which {} here cannot reach; choose NICs of one network and address "
                             "family with WEFT_NICS",
                             peer_.name(), base::join(names), describeNic(device_.nics[0]))});
  }
  turnAt_ = device_.now();
  for (size_t rail = 0; rail < count(); ++rail) {
    rails_[rail].firstRound = 1;
    rails_[rail].changedAt = rails_[rail].probedAt = device_.now();
    // Both directions share the control endpoints' connection, so TCP's acknowledgements ride on the replies.
    if (const Result<void> opened = openSharedOutlet(rail); !opened) peer_.fail(opened.error());
  }
  startRound(true);
}

uint32_t Rails::speedMbps(size_t rail) const {
  return std::min(device_.nics[paths_[rail].local].speedMbps, remote_->nics[paths_[rail].remote].speedMbps);
}

std::string Rails::describe(size_t rail) const {
  return describeNic(device_.nics[paths_[rail].local]) + " -> " + describeNic(remote_->nics[paths_[rail].remote]);
}

std::string Rails::describeAll() const {
  std::vector<std::string> each(count());
  for (size_t rail = 0; rail < count(); ++rail) each[rail] = describe(rail);
  return base::join(each);
}

bool Rails::hasReached(const base::IpAddress& address) const {
  return std::any_of(paths_.begin(), paths_.end(),
                     [&](const Path& path) { return path.proven && remote_->nics[path.remote].ip == address; });
}

bool Rails::hasReachedAny() const { return std::ranges::any_of(paths_, &Path::proven); }

size_t Rails::likeliest() const {
  if (preferred_) return *preferred_;
  const auto proven = std::find_if(paths_.begin(), paths_.end(), [](const Path& path) { return path.proven; });
  return proven != paths_.end() ? static_cast<size_t>(proven - paths_.begin()) : 0;
}

bool Rails::probedByPeer() const { return device_.now() - probeHeardAt_ < kProbeInterval; }

void Rails::onHeartbeat(const Heartbeat& heartbeat) {
  lastHeardAt_ = device_.now();
  peersCalm_ = std::chrono::milliseconds(heartbeat.idleIntervalMs);
  if (heartbeat.urgency == Heartbeat::Urgency::Probe) probeHeardAt_ = lastHeardAt_;
  const bool news = heartbeat.round > heard_[heartbeat.rail];
  if (news) heard_[heartbeat.rail] = heartbeat.round;
  if (echoes_.record({heartbeat.echoes.begin(), heartbeat.echoes.size()})) silentSince_.reset();
  for (size_t rail = 0; rail < count(); ++rail) {
    if (!isUp(rail) && echoes_.latest(rail) >= rails_[rail].firstRound) bringUp(rail);
  }
  if (!preferred_ && turn_ > 0) followBack(heartbeat);
  if (!news || heartbeat.urgency == Heartbeat::Urgency::None) return;
  answerDue_ = true;
  if (heartbeat.urgency == Heartbeat::Urgency::Probe && device_.now() - roundAt_ < kCloseInterval) {
    // Repeat the last round with the new echo, so that many probes do not push older rounds out of memory.
    beatOnAll();
  } else if (heartbeat.urgency == Heartbeat::Urgency::Probe) {
    startRound(false);
  }
}

// A rail proves itself only by an echo, which needs a working rail back. Two ends that searched each for itself might
// never be right in the same turn.
void Rails::followBack(const Heartbeat& heartbeat) {
  if (const std::optional<size_t> rail = aimAlong(paths_, heartbeat.toNic, heartbeat.fromNic)) {
    turnAt_ = device_.now();
    startOver(*rail);
  }
}

RailSet Rails::tick(Watch watch) {
  RailSet lost;
  if (watch == Watch::None) {
    silentSince_.reset();
  } else {
    lost = giveUpSilentRails();
    probeDownRails();
  }
  if (!device_.traits.cheapEndpoints) avoidCloggedExits();
  choosePreferred();
  if (watch != Watch::None) reportStragglers();
  scheduleRound(watch);
  return lost;
}

RailSet Rails::giveUpSilentRails() {
  RailSet lost;
  for (size_t rail = 0; rail < count(); ++rail) {
    if (!isUp(rail)) continue;
    const bool convicted = echoes_.convict(rail);
    if (!convicted && silence() < kTotalSilence) continue;
    takeDown(rail);
    lost.set(rail);
    if (!convicted) continue;
    ++rails_[rail].counters.failovers;
    rails_[rail].reported = true;
    base::warn(
        "rail {} to {} has stopped answering; its traffic moves to the other rails until it is back. Check "
        "that link's cable, switch port and firewall",
        describe(rail), peer_.name());
  }
  return lost;
}

void Rails::takeDown(size_t rail) {
  rails_[rail].up = false;
  rails_[rail].changedAt = device_.now();
  startOver(rail);
}

void Rails::replaceBuffersOf(RailSet lost) {
  for (size_t rail = 0; rail < count(); ++rail) {
    if (lost.test(rail)) device_.controlEndpoints[paths_[rail].local]->addBuffers(1);
  }
}

void Rails::bringUp(size_t rail) {
  Rail& state = rails_[rail];
  const Time now = device_.now();
  const Time absence = now - state.changedAt;
  if (!preferred_) {
    answeringSince_ = now;
    if (paths_[rail].proven && !state.reported && absence + kTotalSilence >= kOutageWorthAWarning) {
      base::warn("{} did not answer on any rail ({}) for {:.1f} s; traffic goes on", peer_.name(), describeAll(),
                 seconds(absence + kTotalSilence));
    }
  }
  if (state.reported)
    base::info("rail {} to {} is back after {:.1f} s", describe(rail), peer_.name(), seconds(absence));
  if (state.reported && absence < kSoonEnoughForPardon) echoes_.pardon(rail);
  state.up = true;
  state.reported = false;
  state.changedAt = now;
  paths_[rail].proven = true;
  noteDelivery(rail, 0);
  settled_ = settled_ || allUp();
  choosePreferred();
  peer_.wake();
}

void Rails::probeDownRails() {
  const Time now = device_.now();
  std::array<uint8_t, kMaxRails> aims{};
  for (size_t rail = 0; rail < count(); ++rail) aims[rail] = paths_[rail].remote;
  // Each lap around the candidates waits longer, in case the peer is far away or busy.
  const Time turnLength = std::min(kFirstTurn * static_cast<int64_t>(1 + turn_ / fabric::kMaxNics), kProbeInterval);
  const bool everyNicReachesAll = device_.nics[0].ip.family == base::IpAddress::Family::None;
  // Each NIC reaches itself. A device that searched would follow its own beats, and never hold still for an echo.
  const bool isSelf = remote_->device == device_.info.device;
  if (now - turnAt_ >= turnLength && !everyNicReachesAll && !isSelf) {
    turnAt_ = now;
    aimPaths(paths_, ++turn_);
  }
  for (size_t rail = 0; rail < count(); ++rail) {
    const bool reaimed = aims[rail] != paths_[rail].remote;
    if (reaimed) {
      startOver(rail);
    } else if (!isUp(rail) && probeIsDue(rail)) {
      probe(rail);
    }
  }
}

bool Rails::probeIsDue(size_t rail) const {
  // Without cheap endpoints there is no fresh connection to be had: such providers reconnect, or need none.
  if (!device_.traits.cheapEndpoints) return false;
  const Time timeout = device_.setup.peerTimeout;
  const Time interval = timeout > Time{} ? std::clamp(timeout / 8, kQuickestProbes, kProbeInterval) : kProbeInterval;
  // One that has connected is worth a longer wait, but a short timeout must leave room for another.
  const std::optional<Time> connectedAt = rails_[rail].controlPath.connectedAt();
  if (connectedAt && *connectedAt >= rails_[rail].probedAt) {
    return device_.now() - *connectedAt >= std::min(2 * interval, kProbeInterval);
  }
  return device_.now() - rails_[rail].probedAt >= interval;
}

void Rails::probe(size_t rail) {
  Rail& state = rails_[rail];
  state.probedAt = device_.now();
  askedAt_ = {};
  const Result<void> opened = device_.traits.cheapEndpoints ? openOwnOutlet(rail) : openSharedOutlet(rail);
  obstacle_ = opened ? std::string() : opened.error().message;
  // Out of descriptors, the old connection is better than none.
  if (!opened && device_.traits.cheapEndpoints) static_cast<void>(openSharedOutlet(rail));
}

// RailMonitor from before this say nothing about the rail as it is now.
void Rails::startOver(size_t rail) {
  rails_[rail].firstRound = echoes_.round() + 1;
  probe(rail);
}

Result<void> Rails::openSharedOutlet(size_t rail) {
  const Path& path = paths_[rail];
  return rails_[rail].controlPath.open(device_.controlEndpoints[path.local]->tx(),
                                       remote_->controlEndpoints[path.remote]);
}

Result<void> Rails::openOwnOutlet(size_t rail) {
  rails_[rail].controlPath.close();
  Result<std::unique_ptr<fabric::Endpoint>> endpoint = device_.endpoints.openInControlDomain(paths_[rail].local);
  if (!endpoint) return failure(endpoint.error());
  return rails_[rail].controlPath.open(std::make_shared<TxEndpoint>(TxEndpoint{std::move(*endpoint)}),
                                       remote_->controlEndpoints[paths_[rail].remote]);
}

// Packets for a peer that is cut off can stay in a shared endpoint's queue for good, and leave no room for the others'.
// Only closing an endpoint empties it, and a control endpoint is never closed. So an endpoint that only sends takes its
// place.
void Rails::avoidCloggedExits() {
  if (device_.traits.queuePerPeer) return;
  const Time now = device_.now();
  for (size_t rail = 0; rail < count(); ++rail) {
    ControlEndpoint& control = *device_.controlEndpoints[paths_[rail].local];
    const ControlPath& controlPath = rails_[rail].controlPath;
    // An exit that has never taken a packet is still connecting, and a refusal for a peer that has fallen silent says
    // nothing. One that has yet to answer has at least just been met on the bootstrap channel.
    const TxEndpoint& tx = *control.tx();
    const bool alive = isUp(rail) || now - lastHeardAt_ < kTotalSilence;
    const bool worthIt = paths_[rail].proven ? alive : !hasReachedAny();
    // A first connection may just be slow, and each new exit starts it again.
    const Time patience = paths_[rail].proven ? kCloggedAfter : kCloggedAfter * (1 + exitsReplaced_);
    const bool clogged = tx.hasTaken && tx.refusingSince && now - *tx.refusingSince >= patience &&
                         controlPath.backoff().refusedFor(now) > Time{} && worthIt;
    if (clogged) {
      ++exitsReplaced_;
      if (auto endpoint = device_.endpoints.openInControlDomain(paths_[rail].local))
        control.replaceTx(std::move(*endpoint));
    }
    if (controlPath.tx() != control.tx().get()) static_cast<void>(openSharedOutlet(rail));  // or else at the next tick
  }
}

// Warns of rails that stay silent although the peer answers on others: at first contact, or after a total outage.
void Rails::reportStragglers() {
  if (!preferred_ || allUp()) return;
  const Time timeout = device_.setup.peerTimeout;
  const Time settlingTime = timeout > Time{} ? std::min(kSettlingTime, timeout / 2) : kSettlingTime;
  if (device_.now() - answeringSince_ < (settled_ ? 2 * kProbeInterval : settlingTime)) return;
  for (size_t rail = 0; rail < count(); ++rail) {
    if (isUp(rail) || rails_[rail].reported) continue;
    rails_[rail].reported = true;
    base::warn("rail {} to {} does not answer and is skipped until it does. {}", describe(rail), peer_.name(),
               obstacle_.empty() ? "Check that link's cable, switch port, routes and firewall" : obstacle_);
  }
  if (!settled_) peer_.wake();
  settled_ = true;
}

// Control packets stay on one rail, where they keep their order, and leave it only for a much faster one.
void Rails::choosePreferred() {
  if (preferred_ && !isUp(*preferred_)) preferred_.reset();
  for (size_t rail = 0; rail < count(); ++rail) {
    if (!isUp(rail)) continue;
    const bool faster = preferred_ && rails_[*preferred_].rate > 0 && rails_[rail].rate > 3 * rails_[*preferred_].rate;
    if (!preferred_ || faster) preferred_ = rail;
  }
}

Time Rails::calmForLoad() const {
  const Time forLoad = kCalmIntervalPerRail * static_cast<int64_t>(device_.heartbeatLoad.inUse);
  return std::clamp(forLoad, kCalmInterval, kSlowestCalmInterval);
}

void Rails::scheduleRound(Watch watch) {
  const HeartbeatLoad& load = device_.heartbeatLoad;
  const Time close =
      std::clamp(kCloseIntervalPerRail * static_cast<int64_t>(load.hurried), kCloseInterval, kSlowestCloseInterval);
  Time calm = std::max(calmForLoad(), peersCalm_);
  if (device_.setup.peerTimeout > Time{}) calm = std::min(calm, device_.setup.peerTimeout / 8);

  bool doubtful = silence() > close;
  for (size_t rail = 0; rail < count(); ++rail) doubtful = doubtful || (isUp(rail) && echoes_.lag(rail) > Time{});
  hurried_ = watch != Watch::None && (watch == Watch::Close || doubtful) && silence() < kTotalSilence;

  const Time now = device_.now();
  if (now - roundAt_ < close) return;
  const Time interval = hurried_ ? close : allUp() ? calm : std::min(calm, kProbeRoundInterval);
  const bool asking = watch != Watch::None && now - askedAt_ >= interval;
  if (asking || answerDue_) startRound(asking);
}

void Rails::startRound(bool asking) {
  roundAt_ = device_.now();
  echoes_.startRound(roundAt_);
  asking_ = asking;
  answerDue_ = false;
  if (asking) askedAt_ = roundAt_;
  if (asking && !silentSince_) silentSince_ = roundAt_;
  beatOnAll();
}

void Rails::beatOnAll() {
  for (size_t rail = 0; rail < count(); ++rail) beatsDue_.set(rail);
  peer_.wake();
}

void Rails::sendBeats(const PacketHeader& header) {
  const Time now = device_.now();
  const auto idleIntervalMs = static_cast<uint16_t>(calmForLoad() / 1ms);
  for (size_t rail = 0; rail < count(); ++rail) {
    if (!beatsDue_.test(rail)) continue;
    Rail& state = rails_[rail];
    const auto urgency = !state.up ? Heartbeat::Urgency::Probe
                         : asking_ ? Heartbeat::Urgency::Answer
                                   : Heartbeat::Urgency::None;
    Heartbeat heartbeat{static_cast<uint8_t>(rail),
                        paths_[rail].local,
                        paths_[rail].remote,
                        urgency,
                        idleIntervalMs,
                        echoes_.round(),
                        {}};
    for (const uint64_t round : heard_) heartbeat.echoes.push(round);
    if (Packet* packet = encodePacket(device_.packets, header, heartbeat)) {
      const bool sparing = !state.up && !device_.traits.cheapEndpoints;
      beatsDue_[rail] = !(sparing ? state.controlPath.sendProbe(*packet, now) : state.controlPath.send(*packet, now));
      packet->release();
    }
    if (beatsDue_.test(rail) && state.controlPath.backoff().fresh(now)) peer_.wake();
  }
}

bool Rails::allUp() const {
  return std::all_of(rails_.begin(), rails_.begin() + static_cast<ptrdiff_t>(count()),
                     [](const Rail& rail) { return rail.up; });
}

}  // namespace weft::link
