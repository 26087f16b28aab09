#include "ofi/connections.h"

#include <rdma/fi_cm.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "ofi/addresses.h"

namespace weft::ofi {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPostsPerConnection = 128;
constexpr auto kAttendEvery = 500us;
constexpr auto kRedialPause = 10ms;
constexpr uint32_t kFirstToDialWithoutWaiting = FI_VERSION(1, 21);

// What a connection is dialled with.
struct Hello {
  uint64_t name;
  uint64_t purpose;
};

uint64_t randomName() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

Connection* connectionOf(const fid* endpoint) {
  return endpoint != nullptr && endpoint->fclass == FI_CLASS_EP ? static_cast<Connection*>(endpoint->context) : nullptr;
}

}  // namespace

fabric::PostResult sendCopy(Engine& engine, Connection& connection, void* data, size_t bytes) {
  if (!engine.hasRoom()) return fabric::PostResult::Busy;
  const auto submit = [&](Context* context) {
    const iovec local{data, bytes};
    const fi_msg message{&local, nullptr, 1, 0, context, 0};
    return fi_sendmsg(connection.handle.get(), &message, FI_INJECT | FI_COMPLETION);
  };
  const fabric::PostResult posting = engine.post(connection, connection, submit, Outcome::KeptHere);
  return posting == fabric::PostResult::Pending ? fabric::PostResult::Finished : posting;
}

Connections::Connections(Engine& engine, const Offer& offer, const OfferedNic& nic, ConnectionWatcher& watcher)
    : engine_(engine), library_(*offer.library), nic_(nic), watcher_(watcher), info_(library_.copy(nic.info.get())) {
  info_->tx_attr->size = std::min(info_->tx_attr->size, kPostsPerConnection);
}

Result<void> Connections::listen(std::span<const fabric::Address> retired) {
  fi_eq_attr eventAttributes{};
  Result<void> step = create(events_, "fi_eq_open", [&](fid_eq** made) {
    return fi_eq_open(engine_.fabricHandle(), &eventAttributes, made, nullptr);
  });
  fi_rx_attr receives = *info_->rx_attr;
  receives.size = kReceivesPerQueue;
  receives.iov_limit = 1;
  for (Fid<fid_ep>& queue : queues_) {
    if (!step) return step;
    step = create(queue, "fi_srx_context",
                  [&](fid_ep** made) { return fi_srx_context(engine_.domain(), &receives, made, nullptr); });
  }
  if (!step) return step;
  Result<Listener> listener = openAvoiding(retired, [&] { return openListener(); });
  if (!listener) return failure(listener.error());
  listener_ = std::move(*listener);
  return attempt("fi_listen", [&] {
    const int code = fi_pep_bind(listener_.handle.get(), &events_->fid, 0);
    return code != 0 ? code : fi_listen(listener_.handle.get());
  });
}

Result<Connections::Listener> Connections::openListener() {
  Fid<fid_pep> handle;
  const Result<void> opened = create(handle, "fi_passive_ep", [&](fid_pep** made) {
    return fi_passive_ep(engine_.fabricHandle(), info_.get(), made, nullptr);
  });
  const Result<fabric::Address> address = opened ? addressOf(handle->fid, nic_) : failure(opened.error());
  if (!address) return failure(address.error());
  return Listener{std::move(handle), *address};
}

template <class Visit>
void Connections::forEachOpen(Visit visit) {
  for (Destination& destination : destinations_) {
    for (Connection& connection : destination.byPurpose) {
      if (connection.handle) visit(connection);
    }
  }
  for (auto& [name, connection] : accepted_) visit(connection);
  std::erase_if(accepted_, [](const auto& entry) { return !entry.second.handle; });
}

void Connections::closeAll() {
  listener_.handle.reset();
  forEachOpen([&](Connection& connection) { close(connection); });
  queues_ = {};
}

// Destroying a queue pair may discard its completions, and with them receives of the shared queue. So it is first made
// to fail all that it has begun.
void Connections::close(Connection& connection) {
  if (std::exchange(connection.isUp, false)) fi_shutdown(connection.handle.get(), 0);
  engine_.drain();
  connection.handle.reset();
  engine_.settle(connection);
  connection.sawError = false;
  connection.stillToCall = nullptr;
  connection.redialAt = Connection::Clock::now() + kRedialPause;
  watcher_.onClosed(connection);
}

Result<fabric::PeerAddr> Connections::insertAddress(const fabric::Address& remote) {
  const Result<fabric::Address> local = localize(remote, address(), nic_);
  if (!local) return failure(local.error());
  for (size_t route = 0; route < destinations_.size(); ++route) {
    if (destinations_[route].address == *local) return route;
  }
  destinations_.emplace_back().address = *local;
  return destinations_.size() - 1;
}

tl::expected<Connection*, fabric::PostResult> Connections::reach(fabric::PeerAddr route, Purpose purpose) {
  Destination& destination = destinations_[route];
  Connection& connection = destination.byPurpose[static_cast<size_t>(purpose)];
  if (connection.isUsable() && engine_.hasRoom()) return &connection;
  const auto now = Connection::Clock::now();
  if (connection.handle || now < connection.redialAt) return tl::unexpected(fabric::PostResult::Busy);

  const int code = dial(connection, destination.address, purpose);
  if (code == 0) return tl::unexpected(fabric::PostResult::Busy);
  connection.handle.reset();
  connection.redialAt = now + kRedialPause;
  return tl::unexpected(engine_.refusal(code));
}

int Connections::dial(Connection& connection, const fabric::Address& address, Purpose purpose) {
  if (connection.name == 0) connection.name = randomName();
  const Info info = library_.copy(info_.get());
  info->dest_addr = mallocCopy(address.bytes.data(), address.size);
  info->dest_addrlen = address.size;

  // Before 1.21, fi_endpoint waits for the neighbour, 2 s if its link is down, and every other rail waits with it.
  // It does not if it takes over a passive endpoint that has an event queue. fi_connect then fails until it is found.
  Fid<fid_pep> origin;
  if (library_.version() < kFirstToDialWithoutWaiting) {
    fid_pep* made = nullptr;
    if (const int code = fi_passive_ep(engine_.fabricHandle(), info_.get(), &made, nullptr)) return code;
    origin.reset(made);
    if (const int code = fi_pep_bind(made, &events_->fid, 0)) return code;
    info->handle = &made->fid;
  }
  if (const int code = openEndpoint(connection, *info, purpose)) return code;
  connection.stillToCall = &address;
  return call(connection);
}

int Connections::call(Connection& connection) {
  const Hello hello{connection.name, static_cast<uint64_t>(connection.purpose)};
  alignas(sockaddr_storage) const auto address = connection.stillToCall->bytes;
  const int code = fi_connect(connection.handle.get(), address.data(), &hello, sizeof hello);
  if (code == -FI_EINVAL && library_.version() < kFirstToDialWithoutWaiting) return 0;
  connection.stillToCall = nullptr;
  return code;
}

int Connections::openEndpoint(Connection& connection, fi_info& info, Purpose purpose) {
  connection.purpose = purpose;
  info.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
  fid_ep* endpoint = nullptr;
  int code = purpose == Purpose::Bulk ? watcher_.prepareForBulk() : 0;
  if (code == 0) code = fi_endpoint(engine_.domain(), &info, &endpoint, &connection);
  if (code != 0) return code;
  connection.handle.reset(endpoint);
  code = fi_ep_bind(endpoint, &events_->fid, 0);
  if (code == 0) code = fi_ep_bind(endpoint, &receiveQueue(purpose)->fid, 0);
  if (code == 0) code = fi_ep_bind(endpoint, &engine_.queue()->fid, FI_TRANSMIT | FI_RECV);
  return code != 0 ? code : fi_enable(endpoint);
}

Connection* Connections::accepted(uint64_t name) {
  const auto found = accepted_.find(name);
  return found != accepted_.end() && found->second.isUsable() ? &found->second : nullptr;
}

void Connections::attend() {
  const auto now = Connection::Clock::now();
  if (now < attendAt_) return;
  attendAt_ = now + kAttendEvery;
  while (readEvent()) continue;
  forEachOpen([&](Connection& connection) {
    if (connection.sawError || (connection.stillToCall != nullptr && call(connection) != 0)) close(connection);
  });
}

bool Connections::readEvent() {
  alignas(fi_eq_cm_entry) std::array<std::byte, sizeof(fi_eq_cm_entry) + sizeof(Hello)> space{};
  uint32_t kind = 0;
  const ssize_t size = fi_eq_read(events_.get(), &kind, space.data(), space.size(), 0);
  if (size == -FI_EAVAIL) {
    fi_eq_err_entry failed{};
    if (fi_eq_readerr(events_.get(), &failed, 0) <= 0) return false;
    if (Connection* connection = connectionOf(failed.fid)) connection->sawError = true;
    engine_.refusal(-failed.err);  // tells the user, if this host is to blame
    return true;
  }
  if (size < static_cast<ssize_t>(sizeof(fi_eq_cm_entry))) return false;

  const auto& event = *reinterpret_cast<const fi_eq_cm_entry*>(space.data());
  if (kind == FI_CONNREQ) {
    accept(*library_.adopt(event.info), std::span(space).subspan(sizeof event));
  } else if (Connection* connection = connectionOf(event.fid)) {
    (kind == FI_CONNECTED ? connection->isUp : connection->sawError) = true;
  }
  return true;
}

void Connections::accept(fi_info& request, std::span<const std::byte> hello) {
  Hello said{};
  std::memcpy(&said, hello.data(), sizeof said);
  if (said.name != 0 && said.purpose < queues_.size()) {
    // If the name is in use, the peer has given up on that connection, and its farewell was lost.
    Connection& connection = accepted_[said.name];
    if (connection.handle) close(connection);
    int code = openEndpoint(connection, request, static_cast<Purpose>(said.purpose));
    if (code == 0) code = fi_accept(connection.handle.get(), nullptr, 0);
    connection.isUp = code == 0;
    if (connection.isUp) return;
    accepted_.erase(said.name);
    engine_.refusal(code);
  }
  fi_reject(listener_.handle.get(), request.handle, nullptr, 0);
}

}  // namespace weft::ofi
