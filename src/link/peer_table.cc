#include "link/peer_table.h"

#include <new>
#include <utility>

#include "base/try.h"

namespace weft::link {

Result<Peer*> PeerTable::connect(const ListenHandle& target) {
  if (Peer* known = findLiving(target.device)) return known;
  device_.clock.refresh();
  Peer* peer = WEFT_TRY(add(target.device));
  peer->handshake_.start(target);
  return peer;
}

void PeerTable::onBootstrapEvent(const fabric::BootstrapEvent& event) {
  const auto owner = device_.socketOwners.find(event.socket);
  if (owner != device_.socketOwners.end()) {
    find(owner->second)->onBootstrapEvent(event);
  } else if (event.kind == fabric::BootstrapEvent::Kind::Message) {
    onHello(event.socket, event.message);
  }
}

void PeerTable::onHello(fabric::SocketId socket, std::span<const std::byte> message) try {
  using enum HelloReply::Outcome;
  base::Reader reader(message);
  const std::optional<Preamble> preamble = reader.read<Preamble>();
  if (!preamble || preamble->device != device_.info.device) return reject(socket, WrongDevice);
  if (preamble->version != kWireVersion) {
    client_.onMismatch(preamble->listener, versionMismatch(preamble->version));
    return reject(socket, Mismatch);
  }
  const std::optional<Hello> hello = reader.read<Hello>();
  if (!hello) return reject(socket, WrongDevice);
  const PeerInfo& info = hello->info;
  if (const std::optional<Error> mismatch = findMismatch(device_.info, info)) {
    client_.onMismatch(preamble->listener, *mismatch);
    return reject(socket, Mismatch);
  }

  // Either side may have given up on the other and started afresh. The two must never mix old state with new.
  Peer* peer = findLiving(info.device);
  const PeerInfo* known = peer != nullptr ? peer->handshake_.remote() : nullptr;
  const bool isReconnect = hello->knownCookie != 0;
  const bool weGaveUp = isReconnect && (peer == nullptr || peer->handshake_.own().cookie != hello->knownCookie);
  if (weGaveUp || (known != nullptr && info.generation < known->generation)) return reject(socket, GivenUp);
  if (known != nullptr && info.generation > known->generation) {
    std::exchange(peer, nullptr)->liveness_.onGivenUp();
    if (isReconnect) return reject(socket, GivenUp);
  }

  if (peer == nullptr) peer = add(info.device).value_or(nullptr);
  if (peer == nullptr) return device_.setup.bootstrap->close(socket);
  device_.setup.bootstrap->reply(socket,
                                 encodeBootstrapMessage(*preamble, HelloReply{Accepted, peer->handshake_.own()}));
  peer->onHello(socket, info, preamble->listener);
} catch (const std::bad_alloc&) {
  if (!device_.socketOwners.contains(socket)) device_.setup.bootstrap->close(socket);
  throw;
}

void PeerTable::reject(fabric::SocketId socket, HelloReply::Outcome outcome) {
  // Knowing the device's id is what admits a peer, so one who does not know it is not told.
  const Preamble preamble{kWireVersion, outcome == HelloReply::Outcome::WrongDevice ? 0 : device_.info.device, 0};
  device_.setup.bootstrap->reply(socket, encodeBootstrapMessage(preamble, HelloReply{outcome, device_.info}));
  device_.setup.bootstrap->close(socket);
}

Peer* PeerTable::findLiving(uint64_t remoteDevice) const {
  const auto found = byDevice_.find(remoteDevice);
  return found != byDevice_.end() && !found->second->failed() ? found->second : nullptr;
}

Result<Peer*> PeerTable::add(uint64_t remoteDevice) {
  const std::optional<uint64_t> cookie = byCookie_.reserve(device_.setup.entropy->next());
  if (!cookie) return fail(Status::SystemError, "a device takes at most {} peers", byCookie_.size());
  PeerInfo own = device_.info;
  own.cookie = *cookie;
  own.generation = ++generation_;
  own.wantsFewRails = device_.setup.domain->endpointSupply() != fabric::Supply::Plenty;
  auto peer = std::make_unique<Peer>(device_, std::move(own), remoteDevice);
  client_.addClients(*peer);
  Peer& added = *peers_.emplace_back(std::move(peer));
  byCookie_.bind(*cookie, added);
  byDevice_[remoteDevice] = &added;
  return &added;
}

// The peer may have failed for lack of memory, and must be removed all the same.
void PeerTable::rememberAsLost(const Peer& peer) noexcept try {
  constexpr size_t kMostRemembered = 8;
  stats::LostPeer lost{{}, peer.fault_->error().message.substr(0, kMaxReasonBytes)};
  peer.measure(lost.last);
  if (lost_.size() == kMostRemembered) lost_.erase(lost_.begin());
  lost_.push_back(std::move(lost));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is then left out of the counters
}

void PeerTable::remove(Peer& peer) {
  if (peer.inUse()) rememberAsLost(peer);
  peer.tearDown();
  peer.addTo(pastTraffic_, pastRails_);
  byCookie_.erase(peer.handshake_.own().cookie);
  // A newer peer for the same device may have taken the entry already.
  const auto entry = byDevice_.find(peer.handshake_.remoteDevice());
  if (entry != byDevice_.end() && entry->second == &peer) byDevice_.erase(entry);
  std::erase_if(peers_, [&](const auto& candidate) { return candidate.get() == &peer; });
}

void PeerTable::measure(stats::DeviceSnapshot& into) const {
  into.port = device_.info.bootstrapPort;
  into.traffic = pastTraffic_;
  into.allRails = pastRails_;
  into.lostPeers = lost_;
  into.peers.resize(peers_.size());
  for (size_t index = 0; index < peers_.size(); ++index) {
    peers_[index]->measure(into.peers[index]);
    peers_[index]->addTo(into.traffic, into.allRails);
  }
}

}  // namespace weft::link
