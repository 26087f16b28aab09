#include "link/hub.h"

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

bool cardsAgree(const Card& a, const Card& b) {
  return a.dialect == b.dialect && (a.ncclInputs == b.ncclInputs || a.ncclInputs.empty() || b.ncclInputs.empty());
}

}  // namespace

Hub::Hub(const Setup& setup, bool failover, Client& client)
    : client_(client), device_(setup, failover), domains_(setup.workers) {
  domains_.insert(domains_.begin(), setup.domain);
}

Hub::~Hub() { shutDown(); }

void Hub::shutDown() {
  for (const auto& peer : peers_) peer->fail({Status::InvalidUsage, "the device was shut down"});
  while (!peers_.empty()) remove(*peers_.back());
}

Result<void> Hub::open(std::string_view protocol) {
  const Setup& setup = device_.setup;
  Card& card = device_.card;
  card.device = setup.entropy->next();
  card.host = setup.hostName.substr(0, kLongestName);
  card.dialect = base::format("{} over {} with eager messages up to {} bytes", protocol, device_.traits.wireFamily,
                              setup.eagerBytes);
  card.ncclInputs = setup.ncclInputs;
  card.workers = static_cast<uint8_t>(setup.workers.size());
  card.sidePort = setup.sideNetwork->port();
  for (const fabric::Nic& interface : setup.sideNetwork->interfaces()) card.sideAddresses.push(interface.ip);

  for (size_t nic = 0; nic < device_.nics.size(); ++nic) {
    Result<std::unique_ptr<fabric::Port>> port = device_.ports.openInControlDomain(nic);
    if (!port) return failure(port.error());
    card.nics.push(device_.nics[nic]);
    card.controlPorts.push((*port)->address());
    auto& control = device_.controlPorts.emplace_back(std::make_unique<ControlPort>(
        std::move(*port), device_.packets, setup.packetBytes(), static_cast<PacketSink&>(*this)));
    if (!control->addBuffers(device_.traits.cpuCopies ? kReceiveBuffersWithSockets : kReceiveBuffersWithHardware)) {
      return failure(device_.packets.shortage());
    }
  }
  return {};
}

Handle Hub::handleFor(uint64_t listener) const {
  const Card& card = device_.card;
  return encodeHandle({card.device, listener, card.sidePort, card.sideAddresses, card.host});
}

Result<Peer*> Hub::reach(const Invitation& invitation) {
  if (Peer* known = findLiving(invitation.device)) return known;
  device_.clock.refresh();
  Result<Peer*> peer = addPeer(invitation.device);
  if (peer) (*peer)->dial(invitation);
  return peer;
}

void Hub::onOutOfMemory() noexcept {
  // The text is short enough to need no allocation.
  for (const auto& peer : peers_) peer->fail({Status::SystemError, "out of memory"});
}

template <class Step>
void Hub::guarded(Step step) {
  try {
    step();
  } catch (const std::bad_alloc&) {
    onOutOfMemory();
  }
}

bool Hub::poll() {
  // A peer that is awake may be pacing its posts by microseconds.
  const Time now = awake_.empty() ? device_.clock.refreshRoughly() : device_.clock.refresh();
  guarded([&] {
    if (!awake_.empty()) flushAwake();
    const Backlog::Mark queued = device_.backlog.latest();
    bool emptied = true;
    for (fabric::Domain* domain : domains_) emptied = pollDomain(*domain) && emptied;
    if (emptied) device_.backlog.setHandled(queued);
    if (now >= nextTickAt_) tick();
  });
  if (!awake_.empty()) serviceAwake();
  return std::exchange(events_, 0) > 0;
}

bool Hub::pollDomain(fabric::Domain& domain) {
  const size_t count = domain.poll(completions_);
  events_ += count;
  for (const fabric::Completion& completion : std::span(completions_).first(count)) {
    guarded([&] {
      if (completion.operation != nullptr) {
        completion.operation->complete(completion);
      } else if (completion.error == 0) {
        client_.onNotice(completion.value, completion.nic);
      }
    });
  }
  return count < kBatch;
}

void Hub::onPacket(std::span<const std::byte> packet) {
  base::Reader reader(packet);
  const std::optional<PacketHeader> header = reader.read<PacketHeader>();
  Peer* peer = header ? byToken_.find(header->token) : nullptr;
  if (peer == nullptr) return;
  const bool isBeat = header->sequence == 0 && base::Reader(reader).read<uint8_t>() == Beat::kType;
  if (isBeat && peer->rails().settled()) --events_;
  guarded([&] { peer->onPacket(*header, reader.rest()); });  // so that the buffer is posted again
}

void Hub::tick() {
  nextTickAt_ = device_.now() + kTickInterval;
  pollSideChannel();
  for (const auto& control : device_.controlPorts) control->replenish();
  const Time rest =
      std::clamp(kRestPerRail * static_cast<int64_t>(device_.beatLoad.inUse), kShortestRest, kLongestRest);
  BeatLoad load;
  device_.rota.goRound(device_.now(), [&](Rota::Member& member) {
    Peer& peer = static_cast<Peer&>(member);
    peer.tick();
    const size_t railsInUse = peer.watch() != Watch::None ? peer.rails().count() : 0;
    if (peer.mayRest()) return device_.rota.letRest(peer, device_.now() + rest, railsInUse);
    load.inUse += railsInUse;
    if (peer.rails().hurried()) load.hurried += peer.rails().count();
  });
  load.inUse += device_.rota.restingRails();
  device_.beatLoad = load;
}

void Hub::flushAwake() {
  for (Standing& standing : awake_) {
    Channel& channel = static_cast<Peer&>(standing).channel();
    if (channel.backedUp() && !standing.failed()) channel.flush();
  }
}

void Hub::serviceAwake() {
  // A peer that wakes itself again waits for the next poll.
  base::List<Standing> due;
  while (Standing* standing = awake_.popFront()) due.pushBack(*standing);
  while (Standing* standing = due.popFront()) {
    Peer& peer = static_cast<Peer&>(*standing);
    guarded([&] { peer.service(); });
    if (peer.failed()) remove(peer);
  }
}

bool Hub::drained() const {
  return std::all_of(peers_.begin(), peers_.end(), [](const auto& peer) { return peer->drained(); });
}

void Hub::pollSideChannel() try {
  while (const std::optional<fabric::SideEvent> event = device_.setup.sideNetwork->poll()) {
    ++events_;
    const auto owner = device_.socketOwners.find(event->socket);
    if (owner != device_.socketOwners.end()) {
      byToken_.find(owner->second)->onSideEvent(*event);
    } else if (event->kind == fabric::SideEvent::Kind::Message) {
      onGreeting(event->socket, event->message);
    }
  }
} catch (const std::bad_alloc&) {
  onOutOfMemory();
}

void Hub::onGreeting(fabric::SocketId socket, std::span<const std::byte> message) {
  base::Reader reader(message);
  const std::optional<Preamble> preamble = reader.read<Preamble>();
  if (!preamble || preamble->device != device_.card.device) return turnAway(socket, Reply::Verdict::Stranger);
  if (preamble->version != kWireVersion) {
    client_.onTurnedAway(preamble->listener, versionMismatch(preamble->version));
    return turnAway(socket, Reply::Verdict::Mismatch);
  }
  const std::optional<Greeting> greeting = reader.read<Greeting>();
  if (!greeting) return turnAway(socket, Reply::Verdict::Stranger);
  const Card& card = greeting->card;
  if (!cardsAgree(card, device_.card)) {
    client_.onTurnedAway(preamble->listener, dialectMismatch(device_.card, card));
    return turnAway(socket, Reply::Verdict::Mismatch);
  }

  Peer* peer = findLiving(card.device);
  const Card* known = peer != nullptr ? peer->remoteCard() : nullptr;
  const bool rememberedByThemOnly =
      greeting->knownToken != 0 && (peer == nullptr || peer->ownCard().token != greeting->knownToken);
  if (rememberedByThemOnly || (known != nullptr && card.generation < known->generation)) {
    return turnAway(socket, Reply::Verdict::Forgotten);
  }
  if (known != nullptr && card.generation > known->generation) {
    std::exchange(peer, nullptr)->onForgotten();
    if (greeting->knownToken != 0) return turnAway(socket, Reply::Verdict::Forgotten);
  }
  if (peer == nullptr) peer = addPeer(card.device).value_or(nullptr);
  if (peer == nullptr) return device_.setup.sideNetwork->close(socket);
  device_.setup.sideNetwork->reply(socket,
                                   encodeSideMessage(*preamble, Reply{Reply::Verdict::Welcome, peer->ownCard()}));
  peer->onGreeting(socket, card, preamble->listener);
}

void Hub::turnAway(fabric::SocketId socket, Reply::Verdict verdict) {
  // The device's id is what admits a peer, so a stranger is not told it.
  const Preamble preamble{kWireVersion, verdict == Reply::Verdict::Stranger ? 0 : device_.card.device, 0};
  device_.setup.sideNetwork->reply(socket, encodeSideMessage(preamble, Reply{verdict, device_.card}));
  device_.setup.sideNetwork->close(socket);
}

Peer* Hub::findLiving(uint64_t remoteDevice) const {
  const auto found = byDevice_.find(remoteDevice);
  return found != byDevice_.end() && !found->second->failed() ? found->second : nullptr;
}

Result<Peer*> Hub::addPeer(uint64_t remoteDevice) {
  const std::optional<uint64_t> token = byToken_.reserve(device_.setup.entropy->next());
  if (!token) return failure(Status::SystemError, base::format("a device takes at most {} peers", byToken_.size()));
  auto peer = std::make_unique<Peer>(device_, awake_, remoteDevice, *token, ++generation_);
  peer->attach(client_.openSession(*peer));
  Peer& added = *peers_.emplace_back(std::move(peer));
  byToken_.bind(*token, added);
  byDevice_[remoteDevice] = &added;
  return &added;
}

void Hub::remove(Peer& peer) {
  peer.tearDown();
  peer.addTo(pastTraffic_, pastRails_);
  byToken_.erase(peer.ownCard().token);
  // A successor may have taken the device's entry already.
  const auto entry = byDevice_.find(peer.remoteDevice());
  if (entry != byDevice_.end() && entry->second == &peer) byDevice_.erase(entry);
  std::erase_if(peers_, [&](const auto& candidate) { return candidate.get() == &peer; });
}

}  // namespace weft::link
