#include "link/peer.h"

#include <utility>

#include "base/id_table.h"
#include "base/text.h"
#include "stats/snapshot.h"

namespace weft::link {
namespace {

// A socket does not end when the path is cut first and the process dies second, so long silence makes us connect anew.
constexpr Time kSilenceBeforeReconnecting = 1s;
constexpr Time kQuietBeforeParking = 1s;

// Different peers begin at different workers.
size_t firstWorkerFor(const PeerInfo& own) { return base::IdTable<Peer>::indexOf(own.cookie); }

}  // namespace

Peer::Peer(DeviceState& device, PeerInfo own, uint64_t remoteDevice)
    : PeerBase(device),
      bootstrap_(device, own.cookie),
      handshake_(*this, bootstrap_, liveness_, std::move(own), remoteDevice),
      outLanes_(device, *this, rails_, channel_, firstWorkerFor(handshake_.own())),
      inLanes_(device, *this, channel_, firstWorkerFor(handshake_.own())) {}

void Peer::releaseSource(const fabric::LocalBuffer& source, LaneMask pendingOn) {
  if (device_.endpoints.areShared()) device_.endpoints.cancelOrphanedPosts({source.data, source.bytes});
  if (pendingOn.any()) outLanes_.cancelPosts(pendingOn);
}

void Peer::onHello(fabric::SocketId socket, const PeerInfo& info, uint64_t listener) {
  if (!rails_.ready() && listener != 0) soughtListener_ = listener;
  handshake_.onHello(socket, info);
  openIfKnown();
}

void Peer::onBootstrapEvent(const fabric::BootstrapEvent& event) {
  handshake_.onEvent(event);
  openIfKnown();
}

void Peer::openIfKnown() {
  activate();
  const PeerInfo* remote = handshake_.remote();
  if (remote == nullptr) return;
  if (state() == PeerState::Connected) rails_.onControlAddresses(remote->control);
  if (state() != PeerState::Connecting) return;
  setState(PeerState::Connected);
  channel_.open(remote->cookie);
  rails_.open(handshake_.own(), *remote);
  outLanes_.plan(remote->workers);
}

bool Peer::onPacket(const PacketHeader& header, std::span<const std::byte> body) {
  if (state() != PeerState::Connected) return true;
  activate();
  channel_.onAcknowledged(header.acknowledged);
  if (header.sequence == 0) return onUnsequenced(body);
  onSequenced(header.sequence, body);
  return true;
}

void Peer::onDamagedPacket(size_t rail, size_t nic) {
  if (state() != PeerState::Connected) return;
  activate();
  rails_.heartbeats().onDamagedPacket(rail, nic);
}

bool Peer::onUnsequenced(std::span<const std::byte> body) {
  base::Reader reader(body);
  const std::optional<uint8_t> type = reader.read<uint8_t>();
  if (type == Heartbeat::kType) {
    const bool isRoutine = rails_.ready() && !rails_.tester().isTesting();
    if (const std::optional<Heartbeat> heartbeat = reader.read<Heartbeat>()) rails_.onHeartbeat(*heartbeat);
    return !isRoutine;
  }
  if (type == Probe::kType) {
    if (const std::optional<Probe> probe = reader.read<Probe>()) rails_.heartbeats().onProbe(*probe);
  } else if (type == ControlAddresses::kType) {
    if (const auto addresses = reader.read<ControlAddresses>()) rails_.onControlAddresses(*addresses);
  }
  if (type != Bundle::kType) return true;
  uint64_t sequence = reader.read<Bundle>().value_or(Bundle{}).firstSequence;
  while (const std::optional<Bundle::Length> length = reader.read<Bundle::Length>()) {
    const std::span<const std::byte> rest = reader.rest();
    if (*length > rest.size() || failed()) break;
    onSequenced(sequence++, rest.first(*length));
    reader = base::Reader(rest.subspan(*length));
  }
  return true;
}

void Peer::onSequenced(uint64_t sequence, std::span<const std::byte> message) {
  if (!channel_.accept(sequence, message)) return;
  dispatch(message);
  while (Packet* packet = channel_.takeHeldBack()) dispatchHeldBack(*packet);
}

void Peer::dispatchHeldBack(Packet& packet) {
  if (!failed()) dispatch(packet.span());
  packet.release();
}

void Peer::dispatch(std::span<const std::byte> message) {
  base::Reader reader(message);
  const uint8_t type = reader.read<uint8_t>().value_or(0);
  const size_t addressee = addresseeOf(type);
  const bool isForClient = addressee != 0 && addressee < kAddressees;
  if (!(isForClient ? clients_[addressee]->onMessage(type, reader) : onLaneMessage(type, reader))) onBadMessage(type);
}

bool Peer::onLaneMessage(uint8_t type, base::Reader& reader) {
  switch (type) {
    case OpenLane::kType:
      return base::decodeInto<OpenLane>(reader, [&](const auto& message) { return inLanes_.onOpen(message); });
    case CloseLane::kType:
      return base::decodeInto<CloseLane>(reader, [&](const auto& message) { return inLanes_.onClose(message); });
    case LaneReady::kType:
      return base::decodeInto<LaneReady>(reader, [&](const auto& message) { return outLanes_.onReady(message); });
    case LaneLost::kType:
      return base::decodeInto<LaneLost>(reader, [&](const auto& message) { return outLanes_.onLost(message); });
    default:
      return false;
  }
}

void Peer::onBadMessage(uint8_t type) {
  fail({Status::RemoteError, base::format("{} sent a message (type {}) that breaks the protocol; this is a bug in "
                                          "Weft, or the network corrupts data",
                                          name(), type)});
}

HeartbeatRate Peer::heartbeatRate() const {
  if (!channel_.allAcknowledged() || outLanes_.busy() || !rails_.ready() || seemsGone() || rails_.tester().isTesting())
    return HeartbeatRate::Busy;
  // A peer that is urgent may be waiting for echoes that are stuck on our rails. Only our own heartbeats would show
  // that.
  // And a rail that lags may have a dead connection, which is cleared up only once it has been noticed.
  const Heartbeats& heartbeats = rails_.heartbeats();
  const bool needsARail = inUse() || channel_.isAcknowledgementDue();
  return needsARail || heartbeats.peerIsUrgent() || heartbeats.anyRailLags() ? HeartbeatRate::Idle : HeartbeatRate::Off;
}

bool Peer::mayPark() const {
  return device_.now() - busyAt_ > kQuietBeforeParking && rails_.heartbeats().isIdle() && rails_.table().allUp() &&
         heartbeatRate() != HeartbeatRate::Busy;
}

bool Peer::drained() const {
  return (channel_.allAcknowledged() && !channel_.isAcknowledgementDue()) || failed() || seemsGone();
}

void Peer::tick() {
  if (failed()) return;
  if (heartbeatRate() == HeartbeatRate::Busy || channel_.owesAcknowledgement()) busyAt_ = device_.now();
  const fabric::Supply supply = std::max(device_.status.supply, rails_.heartbeats().peerStatus().supply);
  bootstrap_.tick(rails_.heartbeats().silence() > kSilenceBeforeReconnecting,
                  state() == PeerState::Connected && supply != fabric::Supply::Plenty);
  if (state() == PeerState::Connected) {
    rails_.tick(heartbeatRate(), stalledFor());
    if (rails_.table().controlRail()) isPreparedForAbort_ = false;
    channel_.tick();
    outLanes_.tick();
    inLanes_.tick();
    forEachClient([](PeerClient& client) { client.tick(); });
    service();
  }
  liveness_.tick(stalledFor(), outLanes_.lastFault_);
}

void Peer::onNewsOfRails() {
  const RailMask lost = rails_.table().takeLost();
  channel_.onRailsLost(lost | rails_.takeDamaged());
  outLanes_.onRailsLost(lost);
}

void Peer::onControlEndpointReplaced(size_t nic) {
  handshake_.setControlAddresses(device_.info.control);
  activate();
  rails_.onControlEndpointReplaced(nic);
}

void Peer::onCarrierChanged() {
  activate();
  if (state() == PeerState::Connected) rails_.heartbeats().startRound(inUse());
}

// An abort ends one comm after another, and each close may wait until the NIC has given up on a peer that is cut off.
// Begun together, those waits overlap. If no further comm is aborted, the lanes recover as after any fence.
void Peer::prepareForAbort() {
  if (state() != PeerState::Connected || !rails_.ready() || rails_.table().controlRail()) return;
  if (std::exchange(isPreparedForAbort_, true)) return;
  device_.endpoints.cancelAllOrphanedPosts();
  if (device_.postsReceives) {
    inLanes_.fenceAll();
  } else {
    static_cast<void>(inLanes_.isQuickToFence());
  }
}

void Peer::service() {
  if (state() != PeerState::Connected) return;
  rails_.service(channel_.unsequencedHeader());
  if (rails_.hasNews()) onNewsOfRails();
  outLanes_.openWanted();
  forEachClient([](PeerClient& client) { client.service(); });
  channel_.service(outLanes_.busy());
}

bool Peer::isDueForTearDown() const {
  bool isSlow = false;
  forEachClient([&](const PeerClient& client) { isSlow = isSlow || client.isSlowToFail(); });
  return mustEndAtOnce_ || !isSlow;
}

void Peer::tearDown() {
  WEFT_ASSERT(failed(), "only a peer that has failed is torn down");
  rails_.abandon();
  forEachClient([&](PeerClient& client) { client.onPeerFailed(fault_); });
  outLanes_.cancelPosts(LaneMask().set());
  inLanes_.abandon();
}

// It is written over the last snapshot, so that it seldom allocates.
void Peer::measure(stats::Peer& into) const {
  into.id = handshake_.own().generation;
  into.identity = handshake_.identity();
  into.isLocal = !rails_.table().leavesHost();
  into.address = handshake_.address();
  into.traffic = traffic_;
  into.silence = stats::nanoseconds(silence());
  into.undelivered = stats::nanoseconds(stalledFor());
  into.rails.resize(rails_.table().count());
  for (size_t rail = 0; rail < into.rails.size(); ++rail) {
    rails_.table().measure(rail, into.rails[rail]);
    into.rails[rail].roundTrip = stats::nanoseconds(rails_.heartbeats().monitor().roundTrip(rail));
  }
  forEachClient([&](const PeerClient& client) { client.measure(into); });
}

void Peer::addTo(stats::Traffic& traffic, stats::RailCounters& allRails) {
  traffic += traffic_;
  for (size_t rail = 0; rail < rails_.table().count(); ++rail) allRails += rails_.table().counters(rail);
}

}  // namespace weft::link
