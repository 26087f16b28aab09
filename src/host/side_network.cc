#include "host/side_network.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <map>
#include <unordered_map>

#include "base/log.h"
#include "host/side_listeners.h"
#include "host/side_socket.h"

namespace weft::host {
namespace {

using fabric::BootstrapEvent;
using fabric::SocketId;

constexpr fabric::Time kUnclaimedLifetime = std::chrono::seconds(10);
constexpr size_t kMaxUnclaimed = 128;
constexpr fabric::Time kAcceptPause = std::chrono::milliseconds(100);
constexpr int kEventsPerPoll = 64;
constexpr int kAcceptsPerPoll = 16;  // well below kMaxUnclaimed, so that greetings are read before anyone is evicted

class TcpSideNetwork final : public fabric::Bootstrap {
 public:
  TcpSideNetwork(Descriptor epoll, SideListeners listeners, fabric::Clock& clock)
      : epoll_(std::move(epoll)), listeners_(std::move(listeners)), clock_(clock) {}

  int watchListeners(int operation, uint32_t events) {
    for (SocketId id = 0; id < listeners_.sockets.size(); ++id) {
      if (const int error = watch(operation, listeners_.sockets[id].get(), id, events)) return error;
    }
    return 0;
  }

  [[nodiscard]] std::span<const fabric::Nic> interfaces() const override { return listeners_.interfaces; }
  [[nodiscard]] uint16_t port() const override { return listeners_.port; }

  SocketId dial(std::optional<size_t> from, const base::IpAddress& to, uint16_t port,
                std::span<const std::byte> greeting) override {
    const SocketId id = nextId_++;
    int error = greeting.size() > kMaxMessageBytes ? EMSGSIZE : connect(id, from, to, port);
    if (error == 0) error = send(id, greeting);
    if (error == EMFILE || error == ENFILE) warnOnce("connect to a peer", error);
    if (error != 0) lose(id, error);
    return id;
  }

  void reply(SocketId socket, std::span<const std::byte> message) override {
    if (!sockets_.contains(socket)) return;
    if (const int error = message.size() > kMaxMessageBytes ? EMSGSIZE : send(socket, message)) lose(socket, error);
  }

  void close(SocketId socket) override {
    std::erase_if(events_, [&](const BootstrapEvent& event) { return event.socket == socket; });
    const auto found = sockets_.find(socket);
    if (found == sockets_.end()) return;
    if (found->second.hasOutput() && found->second.role() == SideSocket::Role::Accepted) {
      unclaimed_.emplace(socket, clock_.now() + kUnclaimedLifetime);
    } else {
      drop(socket);
    }
  }

  std::optional<BootstrapEvent> poll() override {
    if (events_.empty()) advance();
    if (events_.empty()) return std::nullopt;
    BootstrapEvent event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

 private:
  int watch(int operation, int descriptor, SocketId id, uint32_t events) {
    epoll_event event{events, {.u64 = id}};
    return epoll_ctl(epoll_.get(), operation, descriptor, &event) == 0 ? 0 : errno;
  }

  int adopt(SocketId id, Descriptor socket, SideSocket::Role role) {
    if (const int error = watch(EPOLL_CTL_ADD, socket.get(), id, EPOLLIN)) return error;
    sockets_.emplace(id, SideSocket(std::move(socket), role));
    return 0;
  }

  // Without a source, a link-local address is looked for where our own link-local address is.
  [[nodiscard]] unsigned scopeFor(std::optional<size_t> from, const base::IpAddress& to) const {
    if (!to.isLinkLocal() || interfaces().empty()) return 0;
    if (from) return scopeOf(interfaces()[*from]);
    const auto& own = listeners_.interfaces;
    const auto linkLocal = std::find_if(own.begin(), own.end(), [](auto& nic) { return nic.ip.isLinkLocal(); });
    return scopeOf(linkLocal != own.end() ? *linkLocal : own.front());
  }

  int connect(SocketId id, std::optional<size_t> from, const base::IpAddress& to, uint16_t port) {
    if (from && *from >= interfaces().size()) return EINVAL;
    const base::SocketAddress target(to, port, scopeFor(from, to));
    Descriptor socket = openTcpSocket(target.family());
    if (!socket) return errno;
    if (from) {
      const fabric::Nic& nic = interfaces()[*from];
      if (nic.ip.family != to.family) return EAFNOSUPPORT;
      const base::SocketAddress source(nic.ip, 0, scopeFor(from, nic.ip));
      const int late = 1;  // a port chosen at connect can be shared with connections to other peers
      setsockopt(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &late, sizeof late);
      if (bind(socket.get(), source.raw(), source.size()) != 0) return errno;
    }
    if (::connect(socket.get(), target.raw(), target.size()) != 0 && errno != EINPROGRESS) return errno;
    return adopt(id, std::move(socket), SideSocket::Role::Dialled);
  }

  int send(SocketId id, std::span<const std::byte> message) {
    SideSocket& socket = sockets_.at(id);
    socket.queue(message);
    return flush(id, socket);
  }

  int flush(SocketId id, SideSocket& socket) {
    if (const int error = socket.flush()) return error;
    return watch(EPOLL_CTL_MOD, socket.descriptor(), id, socket.hasOutput() ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }

  void advance() {
    std::array<epoll_event, kEventsPerPoll> ready;
    const int count = epoll_wait(epoll_.get(), ready.data(), kEventsPerPoll, 0);
    for (int i = 0; i < count; ++i) {
      const SocketId id = ready[static_cast<size_t>(i)].data.u64;
      if (id < listeners_.sockets.size()) {
        accept(listeners_.sockets[id].get());
      } else {
        serve(id);
      }
    }
    if (!unclaimed_.empty() || resumeAcceptingAt_) expire(clock_.now());
  }

  void accept(int listener) {
    for (int i = 0; i < kAcceptsPerPoll; ++i) {
      Descriptor socket =
          Descriptor::open([&] { return accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
      if (!socket) {
        // Even a listener with nobody waiting reports the limit, so only the first attempt can tell.
        if (i == 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) backOff(errno);
        return;
      }
      const SocketId id = nextId_++;
      if (adopt(id, std::move(socket), SideSocket::Role::Accepted) != 0) continue;
      unclaimed_.emplace(id, clock_.now() + kUnclaimedLifetime);
      serve(id);
      if (unclaimed_.size() > kMaxUnclaimed) drop(unclaimed_.begin()->first);
    }
  }

  // The connection stays in the backlog, so the listener would be ready at every poll.
  void backOff(int error) {
    warnOnce("accept a peer's connection", error);
    if (!unclaimed_.empty()) return drop(unclaimed_.begin()->first);
    watchListeners(EPOLL_CTL_MOD, 0);
    resumeAcceptingAt_ = clock_.now() + kAcceptPause;
  }

  void serve(SocketId id) {
    const auto found = sockets_.find(id);
    if (found == sockets_.end()) return;
    SideSocket& socket = found->second;
    if (socket.hasOutput()) {
      if (const int error = flush(id, socket)) return lose(id, error);
      if (!socket.hasOutput() && unclaimed_.contains(id)) return drop(id);
    }
    SideSocket::Reading reading = socket.read();
    if (reading.end) return lose(id, *reading.end);
    if (!reading.message) return;
    unclaimed_.erase(id);
    events_.push_back({BootstrapEvent::Kind::Message, id, 0, std::move(*reading.message)});
  }

  void expire(fabric::Time now) {
    while (!unclaimed_.empty() && unclaimed_.begin()->second <= now) drop(unclaimed_.begin()->first);
    if (resumeAcceptingAt_ && *resumeAcceptingAt_ <= now) {
      resumeAcceptingAt_.reset();
      watchListeners(EPOLL_CTL_MOD, EPOLLIN);
    }
  }

  void lose(SocketId id, int error) {
    const auto kind = error == ECONNREFUSED ? BootstrapEvent::Kind::Refused : BootstrapEvent::Kind::Lost;
    if (!unclaimed_.contains(id)) events_.push_back({kind, id, error, {}});
    drop(id);
  }

  void drop(SocketId id) {
    unclaimed_.erase(id);
    const auto found = sockets_.find(id);
    if (found == sockets_.end()) return;
    watch(EPOLL_CTL_DEL, found->second.descriptor(), id, 0);  // closing would not do, while a child holds a copy
    sockets_.erase(found);
  }

  void warnOnce(std::string_view activity, int error) {
    if (!std::exchange(warned_, true)) base::warn("cannot {}: {}", activity, base::explainErrno(error));
  }

  Descriptor epoll_;
  SideListeners listeners_;
  fabric::Clock& clock_;
  SocketId nextId_ = listeners_.sockets.size();  // the listeners have the first ones
  std::unordered_map<SocketId, SideSocket> sockets_;
  // Sockets that the caller does not know, oldest first, with their deadlines: those that have not greeted yet,
  // and those that it closed before their reply was out.
  std::map<SocketId, fabric::Time> unclaimed_;
  std::deque<BootstrapEvent> events_;
  std::optional<fabric::Time> resumeAcceptingAt_;
  bool warned_ = false;
};

Result<std::unique_ptr<fabric::Bootstrap>> networkOf(Result<SideListeners> listeners, fabric::Clock& clock) {
  if (!listeners) return failure(listeners.error());
  const auto cannotWatch = [](int error) {
    return failure(Status::SystemError, "cannot watch for connections: " + base::explainErrno(error));
  };
  Descriptor epoll = Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (!epoll) return cannotWatch(errno);
  auto network = std::make_unique<TcpSideNetwork>(std::move(epoll), std::move(*listeners), clock);
  if (const int error = network->watchListeners(EPOLL_CTL_ADD, EPOLLIN)) return cannotWatch(error);
  return network;
}

}  // namespace

Result<std::unique_ptr<fabric::Bootstrap>> openSideNetwork(std::span<const fabric::Nic> interfaces, PortRange ports,
                                                           fabric::Clock& clock) {
  return networkOf(SideListeners::open(interfaces.first(std::min(interfaces.size(), fabric::kMaxNics)), ports), clock);
}

Result<std::unique_ptr<fabric::Bootstrap>> openSideDoor(std::span<const base::IpAddress> addresses,
                                                        const base::HostPort& name, fabric::Clock& clock) {
  return networkOf(SideListeners::openAt(addresses, name), clock);
}

Result<std::unique_ptr<fabric::Bootstrap>> openSideDialler(fabric::Clock& clock) {
  return networkOf(SideListeners{}, clock);
}

}  // namespace weft::host
