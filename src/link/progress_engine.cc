#include "link/progress_engine.h"

#include <algorithm>
#include <new>
#include <thread>
#include <utility>

#include "base/try.h"

namespace weft::link {
namespace {

constexpr Time kTickInterval = 4ms;
// How long an idle peer is parked: a tenth or so of the time between its heartbeats.
constexpr Time kParkingPerRail = 2ms;
constexpr Time kShortestParking = 100ms;
constexpr Time kLongestParking = 500ms;
constexpr Time kSupplyCheckInterval = 100ms;
constexpr Time kTrimInterval = 2s;
constexpr Time kOldEndpointLives = 2s;  // after a control endpoint has been replaced
constexpr Time kOldEndpointLivesInAShortage = 500ms;
constexpr size_t kPeersOfACrowd = 4;
constexpr Time kBusyWithin = 500ms;

}  // namespace

ProgressEngine::ProgressEngine(const Setup& setup, ProtocolInfo protocol, DeviceClient& client)
    : protocol_(std::move(protocol)),
      device_(setup, protocol_.postsReceives),
      mrCache_(device_.endpoints.laneDomains(), protocol_.access, device_.keys, setup.sharesRegistrations),
      peers_(device_, client),
      domains_(setup.workers) {
  domains_.insert(domains_.begin(), setup.domain);
}

Result<void> ProgressEngine::open() {
  const Setup& setup = device_.setup;
  for (fabric::Domain* worker : setup.workers)
    worker->checkWrites(traits().needsChecksums ? protocol_.immediates : nullptr);
  PeerInfo& info = device_.info;
  info.device = setup.entropy->next();
  info.identity = setup.identity;
  info.config = {protocol_.name, traits().wireFamily, static_cast<uint32_t>(setup.eagerBytes), setup.ncclInputs};
  info.workers = static_cast<uint8_t>(setup.workers.size());
  info.bootstrapPort = setup.bootstrap->port();
  for (const fabric::Nic& interface : setup.bootstrap->interfaces()) info.bootstrapAddresses.push(interface.ip);

  for (size_t nic = 0; nic < device_.nics.size(); ++nic) {
    std::unique_ptr<fabric::Endpoint> endpoint =
        WEFT_TRY(device_.endpoints.openInControlDomain(nic, fabric::EndpointUse::Control));
    info.nics.push(device_.nics[nic]);
    info.control.byNic.push(endpoint->address());
    auto& control = device_.controlEndpoints.emplace_back(std::make_unique<ControlEndpoint>(
        std::move(endpoint), nic, device_.packets, device_.packetBytes, device_.arrivedPackets));
    if (!control->open(receiveBuffersFor(traits(), device_.nics, nic, device_.packetBytes, 0))) {
      return failure(device_.packets.shortage());
    }
  }
  return {};
}

void ProgressEngine::shutDown() {
  for (const auto& peer : peers_.all()) peer->fail({Status::InvalidUsage, "the device was shut down"});
  while (!peers_.all().empty()) peers_.remove(*peers_.all().back());
  for (fabric::Domain* worker : device_.setup.workers) worker->checkWrites(nullptr);
}

Handle ProgressEngine::handleFor(uint64_t listener) const {
  const PeerInfo& info = device_.info;
  return encodeHandle({info.device, listener, info.bootstrapPort, info.bootstrapAddresses, info.identity.host});
}

void ProgressEngine::deregister(fabric::MrHandle& mr) {
  WEFT_ASSERT(!mr.hasUsers(), "every request ends before its memory is deregistered");
  const std::span<const std::byte> bytes(mr.memory().data, mr.memory().bytes);
  device_.endpoints.cancelOrphanedPosts(bytes);
  while (holds(bytes)) pollAndYield();
  mrCache_.release(mr);
}

void ProgressEngine::pollAndYield() {
  poll();
  for (const auto& peer : peers_.all()) guarded([&] { peer->prepareForAbort(); });
  mutex_.unlock();
  std::this_thread::yield();
  mutex_.lock();
}

void ProgressEngine::onOutOfMemory() noexcept {
  for (const auto& peer : peers_.all()) peer->failForLackOfMemory();
}

template <class Step>
void ProgressEngine::guarded(Step step) {
  try {
    step();
  } catch (const std::bad_alloc&) {
    onOutOfMemory();
  }
}

bool ProgressEngine::drive() {
  // A peer that is awake may be pacing its posts by microseconds.
  const Time now = device_.awakePeers.empty() ? device_.clock.refreshRoughly() : device_.clock.refresh();
  guarded([&] {
    if (!device_.awakePeers.empty()) postForAwakePeers();
    const PollEpoch::Mark latestMark = device_.pollEpoch.latest();
    bool emptied = true;
    for (fabric::Domain* domain : domains_) emptied = pollDomain(*domain) && emptied;
    if (emptied) device_.pollEpoch.setHandled(latestMark);
    if (!device_.sendLine.empty()) device_.sendLine.resume(device_.clock.exactNow());
    if (now >= nextTickAt_) tick();
  });
  if (!device_.awakePeers.empty()) serviceAwakePeers();
  if (pollHook_ != nullptr) pollHook_->afterPoll();
  return std::exchange(events_, 0) > 0;
}

bool ProgressEngine::pollDomain(fabric::Domain& domain) {
  const size_t count = domain.poll(completions_);
  if (count == 0) return true;
  events_ += count;
  for (const fabric::Completion& completion : std::span(completions_).first(count)) {
    guarded([&] {
      if (completion.operation != nullptr) {
        completion.operation->complete(completion);
      } else if (completion.error == 0 && protocol_.immediates != nullptr) {
        protocol_.immediates->onImmediate(completion);
      }
    });
  }
  while (PostedPacket* packet = device_.arrivedPackets.popFront()) onPacket(*packet);
  return count < kBatch;
}

void ProgressEngine::onPacket(PostedPacket& packet) {
  const std::span<const std::byte> bytes(packet.space.data, packet.bytes);
  base::Reader reader(bytes);
  const std::optional<PacketHeader> header = reader.read<PacketHeader>();
  if (Peer* peer = header ? peers_.find(header->cookie) : nullptr) {
    guarded([&] {
      if (traits().needsChecksums && !isIntact(*header, bytes))
        return peer->onDamagedPacket(header->rail, packet.owner.nic());
      if (!peer->onPacket(*header, reader.rest())) --events_;
    });
  }
  packet.owner.repost(packet);
}

void ProgressEngine::tick() {
  nextTickAt_ = now() + kTickInterval;
  pollBootstrap();
  readStatus();
  device_.endpoints.tick();
  for (const auto& control : device_.controlEndpoints) {
    replaceIfDue(*control);
    if (peers_.all().size() > mostPeers_) {
      control->growTo(
          receiveBuffersFor(traits(), device_.nics, control->nic(), device_.packetBytes, peers_.all().size()));
    }
    control->tick(now());
  }
  mostPeers_ = std::max(mostPeers_, peers_.all().size());
  if (traits().cpuCopies && now() >= nextTrimAt_) {
    nextTrimAt_ = now() + kTrimInterval;
    device_.packets.trim();
  }
  const Time parking = std::clamp(kParkingPerRail * static_cast<int64_t>(device_.heartbeatLoad.rails), kShortestParking,
                                  kLongestParking);
  HeartbeatLoad load;
  size_t busyPeers = 0;
  device_.scheduler.tickActive(now(), [&](TickScheduler::Member& member) {
    Peer& peer = static_cast<Peer&>(member);
    peer.tick();
    if (now() - peer.busyAt_ < kBusyWithin) ++busyPeers;
    const size_t rails = peer.rails_.table().count();
    const size_t watchedRails = peer.heartbeatRate() != HeartbeatRate::Off ? rails : 0;
    if (peer.mayPark()) return device_.scheduler.park(peer, now() + parking, watchedRails);
    load.rails += watchedRails;
    if (peer.rails_.heartbeats().isFast()) load.fastRails += rails;
  });
  load.rails += device_.scheduler.parkedRails();
  device_.heartbeatLoad = load;
  device_.status.crowded = busyPeers >= kPeersOfACrowd;
}

void ProgressEngine::readStatus() {
  DeviceStatus& status = device_.status;
  fabric::Domain& domain = *device_.setup.domain;
  if (const fabric::NicSet now = domain.nicsWithoutCarrier(); std::exchange(status.withoutCarrier, now) != now) {
    for (const auto& peer : peers_.all()) peer->onCarrierChanged();
  }
  if (now() < nextSupplyCheckAt_) return;
  nextSupplyCheckAt_ = now() + kSupplyCheckInterval;
  status.supply = domain.endpointSupply();
}

void ProgressEngine::replaceIfDue(ControlEndpoint& control) {
  if (traits().cheapEndpoints) control.watchBuffers(now());
  if (!control.isDueForReplacement(now(), false)) return;
  // A peer that is cut off, and replaces its own endpoints too, learns the new address only on the bootstrap
  // connection.
  const auto isCutOff = [](const auto& peer) { return peer->inUse() && !peer->rails_.table().controlRail(); };
  if (!control.isDueForReplacement(now(), std::ranges::any_of(peers_.all(), isCutOff))) return;
  // While the old endpoint lives, each peer has two connections to this NIC.
  const fabric::Supply supply = device_.status.supply;
  if (supply != fabric::Supply::Plenty &&
      std::ranges::any_of(device_.controlEndpoints, &ControlEndpoint::keepsOldEndpoint))
    return;
  Result<std::unique_ptr<fabric::Endpoint>> endpoint =
      device_.endpoints.openInControlDomain(control.nic(), fabric::EndpointUse::Control);
  if (!endpoint) return control.postponeReplacement(now());
  ControlAddresses& addresses = device_.info.control;
  addresses.byNic.begin()[control.nic()] = (*endpoint)->address();
  ++addresses.version;
  control.replace(std::move(*endpoint), now() + (supply == fabric::Supply::Critical ? Time{}
                                                 : supply == fabric::Supply::Low    ? kOldEndpointLivesInAShortage
                                                                                    : kOldEndpointLives));
  for (const auto& peer : peers_.all()) peer->onControlEndpointReplaced(control.nic());
}

void ProgressEngine::postForAwakePeers() {
  for (PeerBase& awake : device_.awakePeers) {
    Peer& peer = static_cast<Peer&>(awake);
    if (peer.channel_.hasUnsent() && !peer.failed()) peer.postWaitingMessages();
  }
}

void ProgressEngine::serviceAwakePeers() {
  // A peer that wakes itself again waits for the next poll.
  base::List<PeerBase> due;
  while (PeerBase* peer = device_.awakePeers.popFront()) due.pushBack(*peer);
  while (auto* peer = static_cast<Peer*>(due.popFront())) {
    guarded([&] { peer->service(); });
    if (peer->failed()) peer->isDueForTearDown() ? peers_.remove(*peer) : peer->wake();
  }
}

void ProgressEngine::pollBootstrap() {
  guarded([&] {
    while (const std::optional<fabric::BootstrapEvent> event = device_.setup.bootstrap->poll()) {
      ++events_;
      peers_.onBootstrapEvent(*event);
    }
  });
}

void ProgressEngine::acknowledgeAllSoon() {
  for (const auto& peer : peers_.all()) {
    if (peer->channel_.owesAcknowledgement()) peer->acknowledgeSoon();
  }
}

bool ProgressEngine::drained() const {
  return std::ranges::all_of(peers_.all(), [](const auto& peer) { return peer->drained(); });
}

}  // namespace weft::link
