#include "link/progress_engine.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/text.h"

namespace weft::link {
namespace {

constexpr Time kTickInterval = 4ms;
// A tenth or so of the time between idle heartbeats.
constexpr Time kRestPerRail = 2ms;
constexpr Time kShortestRest = 100ms;
constexpr Time kLongestRest = 500ms;
constexpr size_t kLongestName = 255;
// Buffers are reposted as soon as they are read. A socket waits for one; a NIC makes its peer retry, which is slow.
constexpr size_t kReceiveBuffersWithSockets = 32;
constexpr size_t kReceiveBuffersWithHardware = 128;

bool cardsAgree(const PeerInfo& a, const PeerInfo& b) {
  return a.dialect == b.dialect && (a.ncclInputs == b.ncclInputs || a.ncclInputs.empty() || b.ncclInputs.empty());
}

}  // namespace

ProgressEngine::ProgressEngine(const Setup& setup, bool failover, Client& client)
    : client_(client), device_(setup, failover), domains_(setup.workers) {
  domains_.insert(domains_.begin(), setup.domain);
}

ProgressEngine::~ProgressEngine() { shutDown(); }

void ProgressEngine::shutDown() {
  for (const auto& peer : peers_) peer->fail({Status::InvalidUsage, "the device was shut down"});
  while (!peers_.empty()) remove(*peers_.back());
}

Result<void> ProgressEngine::open(std::string_view protocol) {
  const Setup& setup = device_.setup;
  PeerInfo& info = device_.info;
  info.device = setup.entropy->next();
  info.host = setup.hostName.substr(0, kLongestName);
  info.dialect = base::format("{} over {} with eager messages up to {} bytes", protocol, device_.traits.wireFamily,
                              setup.eagerBytes);
  info.ncclInputs = setup.ncclInputs;
  info.workers = static_cast<uint8_t>(setup.workers.size());
  info.bootstrapPort = setup.bootstrap->port();
  for (const fabric::Nic& interface : setup.bootstrap->interfaces()) info.bootstrapAddresses.push(interface.ip);

  for (size_t nic = 0; nic < device_.nics.size(); ++nic) {
    Result<std::unique_ptr<fabric::Endpoint>> endpoint = device_.endpoints.openInControlDomain(nic);
    if (!endpoint) return failure(endpoint.error());
    info.nics.push(device_.nics[nic]);
    info.controlEndpoints.push((*endpoint)->address());
    auto& control = device_.controlEndpoints.emplace_back(std::make_unique<ControlEndpoint>(
        std::move(*endpoint), device_.packets, setup.packetBytes(), static_cast<PacketSink&>(*this)));
    if (!control->addBuffers(device_.traits.cpuCopies ? kReceiveBuffersWithSockets : kReceiveBuffersWithHardware)) {
      return failure(device_.packets.shortage());
    }
  }
  return {};
}

Handle ProgressEngine::handleFor(uint64_t listener) const {
  const PeerInfo& info = device_.info;
  return encodeHandle({info.device, listener, info.bootstrapPort, info.bootstrapAddresses, info.host});
}

Result<Peer*> ProgressEngine::reach(const ListenHandle& target) {
  if (Peer* known = findLiving(target.device)) return known;
  device_.clock.refresh();
  Result<Peer*> peer = addPeer(target.device);
  if (peer) (*peer)->dial(target);
  return peer;
}

void ProgressEngine::onOutOfMemory() noexcept {
  // The text is short enough to need no allocation.
  for (const auto& peer : peers_) peer->fail({Status::SystemError, "out of memory"});
}

template <class Step>
void ProgressEngine::guarded(Step step) {
  try {
    step();
  } catch (const std::bad_alloc&) {
    onOutOfMemory();
  }
}

bool ProgressEngine::poll() {
  // A peer that is awake may be pacing its posts by microseconds.
  const Time now = awake_.empty() ? device_.clock.refreshRoughly() : device_.clock.refresh();
  guarded([&] {
    if (!awake_.empty()) flushAwake();
    const PollEpoch::Mark queued = device_.pollEpoch.latest();
    bool emptied = true;
    for (fabric::Domain* domain : domains_) emptied = pollDomain(*domain) && emptied;
    if (emptied) device_.pollEpoch.setHandled(queued);
    if (now >= nextTickAt_) tick();
  });
  if (!awake_.empty()) serviceAwake();
  return std::exchange(events_, 0) > 0;
}

bool ProgressEngine::pollDomain(fabric::Domain& domain) {
  const size_t count = domain.poll(completions_);
  events_ += count;
  for (const fabric::Completion& completion : std::span(completions_).first(count)) {
    guarded([&] {
      if (completion.operation != nullptr) {
        completion.operation->complete(completion);
      } else if (completion.error == 0) {
        client_.onImmediate(completion.value, completion.nic);
      }
    });
  }
  return count < kBatch;
}

void ProgressEngine::onPacket(std::span<const std::byte> packet) {
  base::Reader reader(packet);
  const std::optional<PacketHeader> header = reader.read<PacketHeader>();
  Peer* peer = header ? byToken_.find(header->token) : nullptr;
  if (peer == nullptr) return;
  const bool isHeartbeat = header->sequence == 0 && base::Reader(reader).read<uint8_t>() == Heartbeat::kType;
  if (isHeartbeat && peer->rails().settled()) --events_;
  guarded([&] { peer->onPacket(*header, reader.rest()); });  // so that the buffer is posted again
}

void ProgressEngine::tick() {
  nextTickAt_ = device_.now() + kTickInterval;
  pollBootstrap();
  for (const auto& control : device_.controlEndpoints) control->replenish();
  const Time rest =
      std::clamp(kRestPerRail * static_cast<int64_t>(device_.heartbeatLoad.inUse), kShortestRest, kLongestRest);
  HeartbeatLoad load;
  device_.scheduler.tickActive(device_.now(), [&](TickScheduler::Member& member) {
    Peer& peer = static_cast<Peer&>(member);
    peer.tick();
    const size_t railsInUse = peer.watch() != Watch::None ? peer.rails().count() : 0;
    if (peer.mayPark()) return device_.scheduler.park(peer, device_.now() + rest, railsInUse);
    load.inUse += railsInUse;
    if (peer.rails().hurried()) load.hurried += peer.rails().count();
  });
  load.inUse += device_.scheduler.parkedRails();
  device_.heartbeatLoad = load;
}

void ProgressEngine::flushAwake() {
  for (PeerBase& base : awake_) {
    ControlChannel& channel = static_cast<Peer&>(base).channel();
    if (channel.backedUp() && !base.failed()) channel.flush();
  }
}

void ProgressEngine::serviceAwake() {
  // A peer that wakes itself again waits for the next poll.
  base::List<PeerBase> due;
  while (PeerBase* base = awake_.popFront()) due.pushBack(*base);
  while (PeerBase* base = due.popFront()) {
    Peer& peer = static_cast<Peer&>(*base);
    guarded([&] { peer.service(); });
    if (peer.failed()) remove(peer);
  }
}

bool ProgressEngine::drained() const {
  return std::all_of(peers_.begin(), peers_.end(), [](const auto& peer) { return peer->drained(); });
}

void ProgressEngine::pollBootstrap() try {
  while (const std::optional<fabric::BootstrapEvent> event = device_.setup.bootstrap->poll()) {
    ++events_;
    const auto owner = device_.socketOwners.find(event->socket);
    if (owner != device_.socketOwners.end()) {
      byToken_.find(owner->second)->onBootstrapEvent(*event);
    } else if (event->kind == fabric::BootstrapEvent::Kind::Message) {
      onHello(event->socket, event->message);
    }
  }
} catch (const std::bad_alloc&) {
  onOutOfMemory();
}

void ProgressEngine::onHello(fabric::SocketId socket, std::span<const std::byte> message) {
  base::Reader reader(message);
  const std::optional<Preamble> preamble = reader.read<Preamble>();
  if (!preamble || preamble->device != device_.info.device) return turnAway(socket, Reply::Verdict::Stranger);
  if (preamble->version != kWireVersion) {
    client_.onTurnedAway(preamble->listener, versionMismatch(preamble->version));
    return turnAway(socket, Reply::Verdict::Mismatch);
  }
  const std::optional<Hello> hello = reader.read<Hello>();
  if (!hello) return turnAway(socket, Reply::Verdict::Stranger);
  const PeerInfo& info = hello->info;
  if (!cardsAgree(info, device_.info)) {
    client_.onTurnedAway(preamble->listener, dialectMismatch(device_.info, info));
    return turnAway(socket, Reply::Verdict::Mismatch);
  }

  Peer* peer = findLiving(info.device);
  const PeerInfo* known = peer != nullptr ? peer->remoteInfo() : nullptr;
  const bool rememberedByThemOnly =
      hello->knownToken != 0 && (peer == nullptr || peer->ownInfo().token != hello->knownToken);
  if (rememberedByThemOnly || (known != nullptr && info.generation < known->generation)) {
    return turnAway(socket, Reply::Verdict::Forgotten);
  }
  if (known != nullptr && info.generation > known->generation) {
    std::exchange(peer, nullptr)->onForgotten();
    if (hello->knownToken != 0) return turnAway(socket, Reply::Verdict::Forgotten);
  }
  if (peer == nullptr) peer = addPeer(info.device).value_or(nullptr);
  if (peer == nullptr) return device_.setup.bootstrap->close(socket);
  device_.setup.bootstrap->reply(socket,
                                 encodeBootstrapMessage(*preamble, Reply{Reply::Verdict::Welcome, peer->ownInfo()}));
  peer->onHello(socket, info, preamble->listener);
}

void ProgressEngine::turnAway(fabric::SocketId socket, Reply::Verdict verdict) {
  // The device's id is what admits a peer, so a stranger is not told it.
  const Preamble preamble{kWireVersion, verdict == Reply::Verdict::Stranger ? 0 : device_.info.device, 0};
  device_.setup.bootstrap->reply(socket, encodeBootstrapMessage(preamble, Reply{verdict, device_.info}));
  device_.setup.bootstrap->close(socket);
}

Peer* ProgressEngine::findLiving(uint64_t remoteDevice) const {
  const auto found = byDevice_.find(remoteDevice);
  return found != byDevice_.end() && !found->second->failed() ? found->second : nullptr;
}

Result<Peer*> ProgressEngine::addPeer(uint64_t remoteDevice) {
  const std::optional<uint64_t> token = byToken_.reserve(device_.setup.entropy->next());
  if (!token) return failure(Status::SystemError, base::format("a device takes at most {} peers", byToken_.size()));
  auto peer = std::make_unique<Peer>(device_, awake_, remoteDevice, *token, ++generation_);
  peer->attach(client_.openSession(*peer));
  Peer& added = *peers_.emplace_back(std::move(peer));
  byToken_.bind(*token, added);
  byDevice_[remoteDevice] = &added;
  return &added;
}

void ProgressEngine::remove(Peer& peer) {
  peer.tearDown();
  peer.addTo(pastTraffic_, pastRails_);
  byToken_.erase(peer.ownInfo().token);
  // A successor may have taken the device's entry already.
  const auto entry = byDevice_.find(peer.remoteDevice());
  if (entry != byDevice_.end() && entry->second == &peer) byDevice_.erase(entry);
  std::erase_if(peers_, [&](const auto& candidate) { return candidate.get() == &peer; });
}

}  // namespace weft::link
