#include "sim/collnet/aggregator_sockets.h"

#include <cerrno>

namespace weft::sim {

class AggregatorSockets::HostEnd final : public fabric::Bootstrap {
 public:
  HostEnd(AggregatorSockets& sockets, size_t host, bool listens) : sockets_(sockets), host_(host) {
    if (listens) sockets.listeners_[host] = inbox_;
  }

  HostEnd(const HostEnd&) = delete;
  HostEnd& operator=(const HostEnd&) = delete;
  ~HostEnd() override {
    for (const fabric::BootstrapEvent& unread : *inbox_) {
      if (sockets_.byId_[unread.socket].to != host_) continue;
      sockets_.deliverToClient({fabric::BootstrapEvent::Kind::Lost, unread.socket, ECONNRESET, {}});
    }
  }

  [[nodiscard]] std::span<const fabric::Nic> interfaces() const override { return {}; }
  [[nodiscard]] uint16_t port() const override { return 0; }

  fabric::SocketId connect(std::optional<size_t> /*from*/, const base::IpAddress& to, uint16_t /*port*/,
                           std::span<const std::byte> greeting) override {
    sockets_.byId_.push_back({host_, to.bytes[0], inbox_});
    sockets_.deliverRequest(sockets_.byId_.size() - 1, {greeting.begin(), greeting.end()});
    return sockets_.byId_.size() - 1;
  }
  void reply(fabric::SocketId id, std::span<const std::byte> message) override {
    sockets_.deliverToClient({fabric::BootstrapEvent::Kind::Message, id, 0, {message.begin(), message.end()}});
  }
  void close(fabric::SocketId id) override {
    Socket& socket = sockets_.byId_[id];
    (socket.from == host_ ? socket.abandoned : socket.closed) = true;
  }
  std::optional<fabric::BootstrapEvent> poll() override {
    if (inbox_->empty()) return std::nullopt;
    fabric::BootstrapEvent event = std::move(inbox_->front());
    inbox_->pop_front();
    return event;
  }

 private:
  AggregatorSockets& sockets_;
  size_t host_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
};

coll::AggregatorInfo AggregatorSockets::addressOf(size_t host) {
  const base::IpAddress address{base::IpAddress::Family::V4, {static_cast<uint8_t>(host)}};
  return {.name = base::format("h{}", host), .addresses = {address}, .port = 1};
}

std::unique_ptr<fabric::Bootstrap> AggregatorSockets::open(size_t host, bool listens) {
  return std::make_unique<HostEnd>(*this, host, listens);
}

void AggregatorSockets::deliverRequest(fabric::SocketId id, std::vector<std::byte> greeting) {
  whenConnected(byId_[id], [this, id, greeting = std::move(greeting)] {
    const size_t to = byId_[id].to;
    const std::shared_ptr<Inbox> listener = cluster_.hosts[to].alive() ? listeners_[to].lock() : nullptr;
    if (!listener) return deliverToClient({fabric::BootstrapEvent::Kind::Refused, id, ECONNREFUSED, {}});
    byId_[id].listenerInbox = listener;
    listener->push_back({fabric::BootstrapEvent::Kind::Message, id, 0, greeting});
  });
}

void AggregatorSockets::deliverToClient(fabric::BootstrapEvent event) {
  const Socket& socket = byId_[event.socket];
  whenConnected(socket, [this, &socket, event = std::move(event)] {
    if (const std::shared_ptr<Inbox> inbox = socket.clientInbox.lock()) inbox->push_back(event);
    if (event.kind == fabric::BootstrapEvent::Kind::Message) pollForEnd(event.socket);
  });
}

void AggregatorSockets::pollForEnd(fabric::SocketId id) {
  if (byId_[id].clientInbox.expired() || byId_[id].abandoned) return;
  const bool ended = byId_[id].closed || byId_[id].listenerInbox.expired() || !cluster_.hosts[byId_[id].to].alive();
  const bool reset = !ended && cluster_.world.random().chance(resetChance_);
  resets_ += reset ? 1 : 0;
  if (ended || reset) return deliverToClient({fabric::BootstrapEvent::Kind::Lost, id, reset ? ECONNRESET : 0, {}});
  cluster_.world.after(20ms, [this, id] { pollForEnd(id); });
}

void AggregatorSockets::whenConnected(const Socket& socket, Action action) {
  const bool passes = cluster_.network.someRailWorks(socket.from, socket.to);
  cluster_.world.after(passes ? cluster_.world.random().spread(10us, 20ms) : 200ms,
                       [this, &socket, passes, action = std::move(action)] {
                         if (passes) return action();
                         if (!socket.clientInbox.expired() && !socket.abandoned) whenConnected(socket, action);
                       });
}

}  // namespace weft::sim
