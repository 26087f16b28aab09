#include "sim/bootstrap.h"

#include <algorithm>
#include <cerrno>

#include "sim/allocations.h"

namespace weft::sim {
namespace {

using fabric::BootstrapEvent;
using fabric::SocketId;

BootstrapEvent ending(BootstrapEvent::Kind kind, int error) { return {kind, 0, error, {}}; }
BootstrapEvent lost(int error) { return ending(BootstrapEvent::Kind::Lost, error); }
BootstrapEvent carrying(std::span<const std::byte> message) {
  return {BootstrapEvent::Kind::Message, 0, 0, {message.begin(), message.end()}};
}

}  // namespace

TcpNetwork::Socket& TcpNetwork::create(Bootstrap& owner, const Link* near, const Link* far) {
  Socket& socket = sockets_.emplace_back();
  socket.id = sockets_.size();
  socket.owner = &owner;
  socket.near = near;
  socket.far = far;
  return socket;
}

void TcpNetwork::whenConnected(const Socket& socket, Action action) {
  const Link& near = *socket.near;
  const Link& far = *socket.far;
  if (network_.passes(near, far) && network_.passes(far, near) && !hosts_[near.host]->blackedOut() &&
      !hosts_[far.host]->blackedOut()) {
    world_.after(Network::latency(near, far) + world_.random().spread(1us, 1ms), std::move(action));
    return;
  }
  network_.onChange([this, &socket, action = std::move(action)] {
    world_.after(world_.random().upTo(1s), [this, &socket, action] { whenConnected(socket, action); });
  });
}

void TcpNetwork::answer(Socket& client, uint16_t port, const std::vector<std::byte>& hello) {
  if (!client.open && world_.random().chance(0.5)) return;
  Bootstrap& host = *hosts_[client.far->host];
  if (!host.listening_ || port != host.port()) {
    world_.mark(Mark::TcpConnectRefused);
    return deliver(client, ending(BootstrapEvent::Kind::Refused, ECONNREFUSED));
  }
  Socket& accepted = create(host, client.far, client.near);
  world_.record("s{} is accepted as s{}", client.id, accepted.id);
  accepted.mayReply = true;
  accepted.peer = &client;
  client.peer = &accepted;
  deliver(accepted, carrying(hello));
  if (!client.open) send(client, lost(0));
}

void TcpNetwork::send(Socket& socket, BootstrapEvent event) {
  if (socket.peer == nullptr) return;
  socket.outgoing.push_back(std::move(event));
  if (socket.outgoing.size() == 1) flush(socket);
}

void TcpNetwork::flush(Socket& socket) {
  whenConnected(socket, [this, &socket] {
    deliver(*socket.peer, std::move(socket.outgoing.front()));
    socket.outgoing.pop_front();
    if (!socket.outgoing.empty()) flush(socket);
  });
}

void TcpNetwork::deliver(Socket& socket, BootstrapEvent event) {
  if (!socket.open) return;
  socket.open = event.kind == BootstrapEvent::Kind::Message;
  if (socket.open) {
    world_.record("s{} receives {} bytes", socket.id, event.message.size());
  } else {
    world_.record("s{} ends with error {}", socket.id, event.error);
  }
  event.socket = socket.id;
  socket.owner->events_.push_back(std::move(event));
}

Bootstrap::Bootstrap(TcpNetwork& tcpNetwork, size_t host)
    : tcpNetwork_(tcpNetwork), world_(tcpNetwork.world_), host_(host) {
  tcpNetwork.hosts_.push_back(this);
  for (const Link* link : tcpNetwork.network_.bootstrapLinks(host)) interfaces_.push_back(link->nic);
}

const Link* Bootstrap::sourceFor(std::optional<size_t> from, const Link* target) {
  const std::vector<Link*>& links = tcpNetwork_.network_.bootstrapLinks(host_);
  world_.check(!from || *from < links.size(), "a dial from interface {} of {}", from.value_or(0), links.size());
  for (size_t i = 0; target != nullptr && i < links.size(); ++i) {
    if (from.value_or(i) == i && tcpNetwork_.network_.reaches(*links[i], *target)) return links[i];
  }
  return nullptr;
}

SocketId Bootstrap::connect(std::optional<size_t> from, const base::IpAddress& to, uint16_t port,
                            std::span<const std::byte> hello) {
  const Running running(Running::Code::Simulator);
  world_.check(hello.size() <= kMaxMessageBytes, "a hello of {} bytes is too long", hello.size());
  const Link* far = tcpNetwork_.network_.find(to);
  const Link* near = sourceFor(from, far);
  TcpNetwork::Socket& socket = tcpNetwork_.create(*this, near, far);
  socket.seen = true;
  if (near == nullptr || near->loudCuts > 0 || !listening_) {
    world_.record("h{} dials s{} without a route", host_, socket.id);
    const bool silent = near == nullptr && world_.random().chance(0.5);
    world_.after(silent ? 127s : 0s,
                 [this, &socket, silent] { tcpNetwork_.deliver(socket, lost(silent ? ETIMEDOUT : ENETUNREACH)); });
  } else {
    world_.record("h{} dials s{} from nic{} to h{} nic{}", host_, socket.id, near->index, far->host, far->index);
    tcpNetwork_.whenConnected(socket, [this, &socket, port, message = carrying(hello).message] {
      tcpNetwork_.answer(socket, port, message);
    });
  }
  return socket.id;
}

TcpNetwork::Socket* Bootstrap::own(SocketId socket) {
  std::deque<TcpNetwork::Socket>& sockets = tcpNetwork_.sockets_;
  const bool ours = socket >= 1 && socket <= sockets.size() && sockets[socket - 1].owner == this;
  return world_.check(ours, "h{} used s{}, which it never had", host_, socket) ? &sockets[socket - 1] : nullptr;
}

void Bootstrap::reply(SocketId socket, std::span<const std::byte> message) {
  const Running running(Running::Code::Simulator);
  TcpNetwork::Socket* ours = own(socket);
  if (ours == nullptr) return;
  world_.check(message.size() <= kMaxMessageBytes, "a reply of {} bytes is too long", message.size());
  world_.check(std::exchange(ours->mayReply, false), "s{} was dialled, or has had its reply", socket);
  if (ours->open) tcpNetwork_.send(*ours, carrying(message));
}

void Bootstrap::close(SocketId socket) {
  const Running running(Running::Code::Simulator);
  TcpNetwork::Socket* ours = own(socket);
  if (ours == nullptr) return;
  ours->closed = true;
  if (!std::exchange(ours->open, false)) return;
  world_.record("h{} closes s{}", host_, socket);
  tcpNetwork_.send(*ours, lost(0));
}

std::optional<BootstrapEvent> Bootstrap::poll() {
  const Running running(Running::Code::Simulator);
  while (!events_.empty()) {
    BootstrapEvent event = std::move(events_.front());
    events_.pop_front();
    TcpNetwork::Socket& socket = *own(event.socket);
    socket.seen = true;
    if (!socket.closed) return event;
  }
  return std::nullopt;
}

void Bootstrap::resetAll() {
  for (TcpNetwork::Socket& socket : tcpNetwork_.sockets_) {
    if (socket.owner != this || !socket.open) continue;
    world_.mark(Mark::SocketReset);
    tcpNetwork_.deliver(socket, lost(ECONNRESET));
    tcpNetwork_.send(socket, lost(ECONNRESET));
  }
}

void Bootstrap::shutDown() {
  listening_ = false;
  for (const TcpNetwork::Socket& socket : tcpNetwork_.sockets_) {
    if (socket.owner == this) close(socket.id);
  }
}

size_t Bootstrap::openSockets() const {
  const std::deque<TcpNetwork::Socket>& sockets = tcpNetwork_.sockets_;
  return static_cast<size_t>(std::count_if(sockets.begin(), sockets.end(), [&](const TcpNetwork::Socket& socket) {
    return socket.owner == this && socket.open && socket.seen;
  }));
}

}  // namespace weft::sim
