#include "ofi/connections.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/try.h"
#include "ofi/addresses.h"

namespace weft::ofi {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPostsPerConnection = 128;
constexpr size_t kLeastBytesToSpread = 32768;  // a peer that gets only smaller posts costs one bulk queue pair
constexpr auto kEventPollInterval = 500us;
constexpr uint32_t kFirstNonBlockingVersion = FI_VERSION(1, 21);

// The private data of fi_connect.
struct ConnectData {
  uint64_t id;
  uint64_t purpose;
};

base::Backoff::Time steadyNow() { return std::chrono::steady_clock::now().time_since_epoch(); }

uint64_t randomId() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

Connection* connectionOf(const fid* endpoint) {
  return endpoint != nullptr && endpoint->fclass == FI_CLASS_EP ? static_cast<Connection*>(endpoint->context) : nullptr;
}

}  // namespace

fabric::PostResult sendCopy(CompletionQueue& cq, Connection& connection, void* data, size_t bytes) {
  if (!cq.hasRoom()) return fabric::PostResult::Busy;
  const auto submit = [&](OpContext* context) {
    const iovec local{data, bytes};
    const fi_msg message{&local, nullptr, 1, 0, context, 0};
    return fi_sendmsg(connection.handle.get(), &message, FI_INJECT | FI_COMPLETION);
  };
  const fabric::PostResult result = cq.post(connection, connection, submit, CompleteBy::Queue);
  return result == fabric::PostResult::Pending ? fabric::PostResult::Finished : result;
}

Connections::Destination::Destination(const fabric::Address& remote, size_t bulkConnections)
    : address(remote), connections(1 + bulkConnections) {
  // The further ones only add speed, so a peer that refuses them is asked ever less often.
  for (Connection& further : std::span(connections).subspan(lastInUse + 1)) further.reconnect = {100ms, 30s};
}

Connections::Connections(CompletionQueue& cq, const ProviderInfo& provider, const NicInfo& nic,
                         ConnectionObserver& observer)
    : cq_(cq),
      library_(*provider.library),
      nic_(nic),
      observer_(observer),
      info_(library_.copy(nic.info.get())),
      bulkConnections_(provider.ib.queuePairs),
      probeInterval_(2 * provider.addressGrace),
      addresses_(AddressTable::Expiry::WhenUnused, provider.addressGrace) {
  info_->tx_attr->size = std::min(info_->tx_attr->size, kPostsPerConnection);
}

Result<void> Connections::listen(std::span<const fabric::Address> retired) {
  fi_eq_attr eventAttributes{};
  WEFT_TRY(openFid(events_, "fi_eq_open",
                   [&](fid_eq** made) { return fi_eq_open(cq_.fabricHandle(), &eventAttributes, made, nullptr); }));
  fi_rx_attr receives = *info_->rx_attr;
  receives.size = kReceivesPerQueue;
  receives.iov_limit = 1;
  for (Fid<fid_ep>& queue : queues_) {
    WEFT_TRY(openFid(queue, "fi_srx_context",
                     [&](fid_ep** made) { return fi_srx_context(cq_.domain(), &receives, made, nullptr); }));
  }
  listener_ = WEFT_TRY(openAvoiding(retired, [&] { return openListener(); }));
  return checkedCall("fi_listen", [&] {
    const int code = fi_pep_bind(listener_.handle.get(), &events_->fid, 0);
    return code != 0 ? code : fi_listen(listener_.handle.get());
  });
}

Result<Connections::Listener> Connections::openListener() {
  Fid<fid_pep> handle;
  WEFT_TRY(openFid(handle, "fi_passive_ep",
                   [&](fid_pep** made) { return fi_passive_ep(cq_.fabricHandle(), info_.get(), made, nullptr); }));
  const fabric::Address address = WEFT_TRY(addressOf(handle->fid, nic_));
  return Listener{std::move(handle), address};
}

template <class Visit>
void Connections::forEachOpen(Visit visit) {
  for (const auto& destination : destinations_) {
    if (!destination) continue;
    for (Connection& connection : destination->connections) {
      if (connection.handle) visit(connection);
    }
  }
  for (auto& [id, connection] : accepted_) visit(connection);
  std::erase_if(accepted_, [](const auto& entry) { return !entry.second.handle; });
}

void Connections::closeAll() {
  listener_.handle.reset();
  forEachOpen([&](Connection& connection) { close(connection); });
  queues_ = {};
}

// Destroying a queue pair may discard its completions, which would leak receives of the shared receive queue. So
// fi_shutdown first flushes its posts as errors, and those are read before fi_close.
void Connections::close(Connection& connection) {
  if (std::exchange(connection.isUp, false)) fi_shutdown(connection.handle.get(), 0);
  cq_.drain();
  connection.handle.reset();
  cq_.cancelPending(connection);
  connection.sawError = connection.isEstablished = false;
  connection.connectingTo = nullptr;
  connection.reconnect.noteFailure(steadyNow());
  observer_.onClosed(connection);
}

Result<fabric::PeerAddr> Connections::insertAddress(const fabric::Address& remote) {
  const fabric::Address local = WEFT_TRY(localize(remote, address(), nic_));
  if (const std::optional<uint64_t> known = addresses_.acquire(local)) return *known;
  const auto peer =
      static_cast<size_t>(std::find(destinations_.begin(), destinations_.end(), nullptr) - destinations_.begin());
  if (peer == destinations_.size()) destinations_.emplace_back();
  destinations_[peer] = std::make_unique<Destination>(local, bulkConnections_);
  addresses_.add(local, peer);
  return peer;
}

void Connections::removeAddress(fabric::PeerAddr peer) { addresses_.release(peer, AddressTable::Clock::now()); }

void Connections::freeDestination(fabric::PeerAddr peer) {
  for (Connection& connection : destinations_[peer]->connections) {
    if (connection.handle) close(connection);
  }
  destinations_[peer].reset();
}

tl::expected<Connection*, fabric::PostResult> Connections::connectionTo(fabric::PeerAddr peer, Purpose purpose) {
  Destination& destination = *destinations_[peer];
  Connection& connection = destination.connections[static_cast<size_t>(purpose)];
  if (connection.isUsable() && cq_.hasRoom()) return &connection;
  const int code = connectIfDue(connection, destination.address, purpose);
  return tl::unexpected(code == 0 ? fabric::PostResult::Busy : cq_.postFailed(code));
}

tl::expected<Connection*, fabric::PostResult> Connections::bulkConnectionInTurn(fabric::PeerAddr peer, size_t bytes) {
  const auto first = connectionTo(peer, Purpose::Bulk);
  if (!first) return first;
  Destination& to = *destinations_[peer];
  if (bytes >= kLeastBytesToSpread && to.lastInUse + 1 < to.connections.size() &&
      to.connections[to.lastInUse].isUsable()) {
    ++to.lastInUse;
  }
  for (;;) {  // ends at the first, if no other is usable
    to.turn = to.turn < to.lastInUse ? to.turn + 1 : static_cast<size_t>(Purpose::Bulk);
    Connection& connection = to.connections[to.turn];
    if (connection.isUsable()) return &connection;
    connectIfDue(connection, to.address, Purpose::Bulk);
  }
}

int Connections::connectIfDue(Connection& connection, const fabric::Address& address, Purpose purpose) {
  if (connection.handle) return 0;
  const auto now = steadyNow();
  if (!connection.reconnect.due(now)) return 0;
  const int code = startConnecting(connection, address, purpose);
  if (code == 0) return 0;
  connection.handle.reset();
  connection.reconnect.noteFailure(now);
  return code;
}

int Connections::startConnecting(Connection& connection, const fabric::Address& address, Purpose purpose) {
  if (connection.id == 0) connection.id = randomId();
  const Info info = library_.copy(info_.get());
  info->dest_addr = mallocCopy(address.bytes.data(), address.size);
  info->dest_addrlen = address.size;

  // Before libfabric 1.21, fi_endpoint blocks while it resolves the address: for 2 s if the link is down, which stalls
  // every other rail. It does not block if it takes over a passive endpoint that has an event queue. fi_connect then
  // returns FI_EINVAL until the address is resolved, and progress() retries it.
  Fid<fid_pep> origin;
  if (library_.version() < kFirstNonBlockingVersion) {
    fid_pep* made = nullptr;
    if (const int code = fi_passive_ep(cq_.fabricHandle(), info_.get(), &made, nullptr)) return code;
    origin.reset(made);
    if (const int code = fi_pep_bind(made, &events_->fid, 0)) return code;
    info->handle = &made->fid;
  }
  if (const int code = openEndpoint(connection, *info, purpose)) return code;
  connection.connectingTo = &address;
  return tryConnect(connection);
}

int Connections::tryConnect(Connection& connection) {
  const ConnectData connectData{connection.id, static_cast<uint64_t>(connection.purpose)};
  alignas(sockaddr_storage) const auto address = connection.connectingTo->bytes;
  const int code = fi_connect(connection.handle.get(), address.data(), &connectData, sizeof connectData);
  if (code == -FI_EINVAL && library_.version() < kFirstNonBlockingVersion) return 0;
  connection.connectingTo = nullptr;
  return code;
}

int Connections::openEndpoint(Connection& connection, fi_info& info, Purpose purpose) {
  connection.purpose = purpose;
  info.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
  fid_ep* endpoint = nullptr;
  int code = purpose == Purpose::Bulk ? observer_.prepareForBulk() : 0;
  if (code == 0) code = fi_endpoint(cq_.domain(), &info, &endpoint, &connection);
  if (code != 0) return code;
  connection.handle.reset(endpoint);
  code = fi_ep_bind(endpoint, &events_->fid, 0);
  if (code == 0) code = fi_ep_bind(endpoint, &receiveQueue(purpose)->fid, 0);
  if (code == 0) code = fi_ep_bind(endpoint, &cq_.handle()->fid, FI_TRANSMIT | FI_RECV);
  return code != 0 ? code : fi_enable(endpoint);
}

Connection* Connections::accepted(uint64_t id) {
  const auto found = accepted_.find(id);
  return found != accepted_.end() && found->second.isUsable() ? &found->second : nullptr;
}

void Connections::progress() {
  const auto now = steadyNow();
  if (now < nextEventPoll_) return;
  nextEventPoll_ = now + kEventPollInterval;
  while (readEvent()) continue;
  if (now >= nextSweep_) sweep(now);
  addresses_.sweep(AddressTable::Clock::time_point(now), [this](fabric::PeerAddr peer) {
    freeDestination(peer);
    return true;
  });
  if (now < nextProbe_) return;
  nextProbe_ = now + probeInterval_;
  probeAccepted();
}

// Closes broken connections, and retries those that wait for an address. With many peers it does so less often, so that
// it takes only a small share of the polling thread's time.
void Connections::sweep(base::Backoff::Time now) {
  constexpr auto kPausePerConnection = 1us;
  nextSweep_ =
      now + kPausePerConnection * static_cast<long>(destinations_.size() * (1 + bulkConnections_) + accepted_.size());
  forEachOpen([&](Connection& connection) {
    if (connection.sawError || (connection.connectingTo != nullptr && tryConnect(connection) != 0)) close(connection);
  });
}

// A host that vanishes closes nothing, and only a post finds that out. A write of no bytes needs no key, and the peer
// does not see it. It must complete before the next is due, since Soft-RoCE would retry it for ever.
void Connections::probeAccepted() {
  if (!accepted_.empty()) cq_.drain();
  for (auto& entry : accepted_) {
    Connection& connection = entry.second;
    if (connection.awaitsProbe) connection.sawError = true;
    if (!connection.isUsable() || !connection.isEstablished || !cq_.hasRoom()) continue;
    const auto submit = [&](OpContext* context) {
      const iovec nothing{&connection.id, 0};
      const fi_rma_iov nowhere{};
      const fi_msg_rma message{&nothing, nullptr, 1, 0, &nowhere, 1, context, 0};
      return fi_writemsg(connection.handle.get(), &message, FI_INJECT | FI_COMPLETION);
    };
    connection.awaitsProbe = cq_.post(connection, connection, submit, CompleteBy::Queue) == fabric::PostResult::Pending;
  }
}

bool Connections::readEvent() {
  alignas(fi_eq_cm_entry) std::array<std::byte, sizeof(fi_eq_cm_entry) + sizeof(ConnectData)> space{};
  uint32_t kind = 0;
  const ssize_t size = fi_eq_read(events_.get(), &kind, space.data(), space.size(), 0);
  if (size == -FI_EAVAIL) {
    fi_eq_err_entry failed{};
    if (fi_eq_readerr(events_.get(), &failed, 0) <= 0) return false;
    if (Connection* connection = connectionOf(failed.fid)) connection->sawError = true;
    cq_.postFailed(-failed.err);  // only to warn if this host is out of descriptors or memory
    return true;
  }
  if (size < static_cast<ssize_t>(sizeof(fi_eq_cm_entry))) return false;

  const auto& event = *reinterpret_cast<const fi_eq_cm_entry*>(space.data());
  if (kind == FI_CONNREQ) {
    accept(*library_.adopt(event.info), std::span(space).subspan(sizeof event));
  } else if (Connection* connection = connectionOf(event.fid)) {
    (kind == FI_CONNECTED ? connection->isUp : connection->sawError) = true;
    connection->isEstablished = kind == FI_CONNECTED;
    if (connection->isEstablished) connection->reconnect.reset();
  }
  return true;
}

void Connections::accept(fi_info& request, std::span<const std::byte> connectData) {
  ConnectData received{};
  std::memcpy(&received, connectData.data(), sizeof received);
  if (received.id != 0 && received.purpose < queues_.size()) {
    // If the id is in use, the peer has closed that connection and we missed the shutdown event.
    Connection& connection = accepted_[received.id];
    if (connection.handle) close(connection);
    int code = openEndpoint(connection, request, static_cast<Purpose>(received.purpose));
    if (code == 0) code = fi_accept(connection.handle.get(), nullptr, 0);
    connection.isUp = code == 0;
    if (connection.isUp) return;
    accepted_.erase(received.id);
    cq_.postFailed(code);
  }
  fi_reject(listener_.handle.get(), request.handle, nullptr, 0);
}

}  // namespace weft::ofi
