#include "host/bootstrap.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <map>
#include <unordered_map>

#include "base/log.h"
#include "base/time_wait.h"
#include "base/try.h"
#include "host/bootstrap_listeners.h"
#include "host/tcp.h"

namespace weft::host {
namespace {

using fabric::BootstrapEvent;
using fabric::SocketId;

constexpr fabric::Time kUnownedLifetime = std::chrono::seconds(10);
constexpr size_t kMaxUnowned = 128;
constexpr fabric::Time kAcceptPause = std::chrono::milliseconds(100);
constexpr int kEventsPerPoll = 64;
constexpr int kAcceptsPerPoll = 16;  // well below kMaxUnowned, so that hellos are read before sockets are evicted

// The two tags differ because TCP can connect a socket to itself when the port that it connects to is free.
constexpr std::string_view kHelloTag = "weft?\n";
constexpr std::string_view kReplyTag = "weft!\n";
constexpr FrameFormat kHelloFormat{{&kHelloTag, 1}, sizeof(uint16_t), fabric::Bootstrap::kMaxMessageBytes};
constexpr FrameFormat kReplyFormat{{&kReplyTag, 1}, sizeof(uint16_t), fabric::Bootstrap::kMaxMessageBytes};

// Without it, a socket to a host that vanished, or that came back without the peer, would stay open for ever.
void keepAlive(const Descriptor& socket) {
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);  // seconds
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);  // seconds
  setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 9);
}

class TcpBootstrap final : public fabric::Bootstrap {
 public:
  TcpBootstrap(Descriptor epoll, BootstrapListeners listeners, fabric::Clock& clock)
      : epoll_(std::move(epoll)), listeners_(std::move(listeners)), clock_(clock) {}

  int watchListeners(int operation, uint32_t events) {
    for (SocketId id = 0; id < listeners_.sockets.size(); ++id) {
      if (const int error = watch(operation, listeners_.sockets[id].get(), id, events)) return error;
    }
    return 0;
  }

  [[nodiscard]] std::span<const fabric::Nic> interfaces() const override { return listeners_.interfaces; }
  [[nodiscard]] uint16_t port() const override { return listeners_.port; }

  SocketId connect(std::optional<size_t> from, const base::IpAddress& to, uint16_t port,
                   std::span<const std::byte> hello) override {
    const SocketId id = nextId_++;
    int error = hello.size() > kMaxMessageBytes ? EMSGSIZE : open(id, from, to, port);
    if (error == 0) error = send(id, kHelloTag, hello);
    if (error == EMFILE || error == ENFILE) warnOnce("connect to a peer", error);
    if (error != 0) reportEnd(id, error);
    return id;
  }

  [[nodiscard]] std::optional<base::IpAddress> peerOf(SocketId socket) const override {
    const auto found = sockets_.find(socket);
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    if (found == sockets_.end() ||
        getpeername(found->second.descriptor(), reinterpret_cast<sockaddr*>(&storage), &size) != 0) {
      return std::nullopt;
    }
    const std::optional<base::SocketAddress> address = base::SocketAddress::read(&storage, size);
    return address ? std::optional(address->ip()) : std::nullopt;
  }

  void reply(SocketId socket, std::span<const std::byte> message) override {
    if (!sockets_.contains(socket)) return;
    const int error = message.size() > kMaxMessageBytes ? EMSGSIZE : send(socket, kReplyTag, message);
    if (error != 0) reportEnd(socket, error);
  }

  void close(SocketId socket) override {
    std::erase_if(events_, [&](const BootstrapEvent& event) { return event.socket == socket; });
    const auto found = sockets_.find(socket);
    if (found == sockets_.end()) return;
    if (found->second.replying && found->second.hasOutput()) {
      unowned_.emplace(socket, clock_.now() + kUnownedLifetime);
    } else {
      destroy(socket);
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
  struct Socket : FramedSocket {
    using FramedSocket::FramedSocket;
    bool replying = false;  // a reply is still sent after close(), but a hello is not
  };

  int watch(int operation, int descriptor, SocketId id, uint32_t events) {
    epoll_event event{events, {.u64 = id}};
    return epoll_ctl(epoll_.get(), operation, descriptor, &event) == 0 ? 0 : errno;
  }

  int adopt(SocketId id, Descriptor socket, const FrameFormat& incoming) {
    if (const int error = watch(EPOLL_CTL_ADD, socket.get(), id, EPOLLIN)) return error;
    keepAlive(socket);
    if (portsAreScarce_) base::skipTimeWait(socket.get());
    sockets_.try_emplace(id, std::move(socket), incoming);
    return 0;
  }

  // A link-local address needs an interface: `from`, or else the first that has a link-local address itself.
  [[nodiscard]] unsigned scopeFor(std::optional<size_t> from, const base::IpAddress& to) const {
    if (!to.isLinkLocal() || interfaces().empty()) return 0;
    if (from) return scopeOf(interfaces()[*from]);
    const auto& own = listeners_.interfaces;
    const auto linkLocal = std::find_if(own.begin(), own.end(), [](auto& nic) { return nic.ip.isLinkLocal(); });
    return scopeOf(linkLocal != own.end() ? *linkLocal : own.front());
  }

  int open(SocketId id, std::optional<size_t> from, const base::IpAddress& to, uint16_t port) {
    if (from && *from >= interfaces().size()) return EINVAL;
    const base::SocketAddress target(to, port, scopeFor(from, to));
    Descriptor socket = openTcpSocket(target.family());
    if (!socket) return errno;
    if (from) {
      const fabric::Nic& nic = interfaces()[*from];
      if (nic.ip.family != to.family) return EAFNOSUPPORT;
      const base::SocketAddress source(nic.ip, 0, scopeFor(from, nic.ip));
      // The kernel then picks the port at connect, not at bind, so connections to different peers can share one.
      setOption(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
      if (bind(socket.get(), source.raw(), source.size()) != 0) return errno;
    }
    if (const int error = startConnecting(socket, target)) return error;
    return adopt(id, std::move(socket), kReplyFormat);
  }

  int send(SocketId id, std::string_view tag, std::span<const std::byte> message) {
    Socket& socket = sockets_.at(id);
    socket.replying = tag == kReplyTag;
    socket.queue(tag, {reinterpret_cast<const char*>(message.data()), message.size()});
    return flush(id, socket);
  }

  int flush(SocketId id, FramedSocket& socket) {
    if (const int error = socket.flush()) return error;
    return watch(EPOLL_CTL_MOD, socket.descriptor(), id, socket.hasOutput() ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }

  void advance() {
    std::array<epoll_event, kEventsPerPoll> ready;
    const int count = epoll_wait(epoll_.get(), ready.data(), kEventsPerPoll, 0);
    for (int i = 0; i < count; ++i) {
      const SocketId id = ready[static_cast<size_t>(i)].data.u64;
      if (id < listeners_.sockets.size()) {
        accept(listeners_.sockets[id]);
      } else {
        serve(id);
      }
    }
    if (!unowned_.empty() || resumeAcceptingAt_) expire(clock_.now());
  }

  void accept(const Descriptor& listener) {
    for (int i = 0; i < kAcceptsPerPoll; ++i) {
      Descriptor socket = acceptFrom(listener);
      if (!socket) {
        // accept reports EMFILE even if no connection waits, and only at the first attempt is one known to wait.
        if (i == 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) handleAcceptError(errno);
        return;
      }
      const SocketId id = nextId_++;
      if (adopt(id, std::move(socket), kHelloFormat) != 0) continue;
      unowned_.emplace(id, clock_.now() + kUnownedLifetime);
      serve(id);
      if (unowned_.size() > kMaxUnowned) destroy(unowned_.begin()->first);
    }
  }

  // Frees a descriptor if it can. Otherwise it pauses, since the waiting connection keeps the listener ready in epoll.
  void handleAcceptError(int error) {
    warnOnce("accept a peer's connection", error);
    if (!unowned_.empty()) return destroy(unowned_.begin()->first);
    watchListeners(EPOLL_CTL_MOD, 0);
    resumeAcceptingAt_ = clock_.now() + kAcceptPause;
  }

  void serve(SocketId id) {
    const auto found = sockets_.find(id);
    if (found == sockets_.end()) return;
    FramedSocket& socket = found->second;
    if (socket.hasOutput()) {
      if (const int error = flush(id, socket)) return reportEnd(id, error);
      if (!socket.hasOutput() && unowned_.contains(id)) return destroy(id);
    }
    const std::optional<Frame> frame = socket.receive();
    if (const std::optional<int> end = socket.end()) return reportEnd(id, *end);
    if (!frame) return;
    socket.refuseMoreFrames();
    unowned_.erase(id);
    const auto message = std::as_bytes(std::span(frame->payload));
    events_.push_back({BootstrapEvent::Kind::Message, id, 0, {message.begin(), message.end()}});
  }

  void expire(fabric::Time now) {
    while (!unowned_.empty() && unowned_.begin()->second <= now) destroy(unowned_.begin()->first);
    if (resumeAcceptingAt_ && *resumeAcceptingAt_ <= now) {
      resumeAcceptingAt_.reset();
      watchListeners(EPOLL_CTL_MOD, EPOLLIN);
    }
  }

  void reportEnd(SocketId id, int error) {
    const auto kind = error == ECONNREFUSED ? BootstrapEvent::Kind::Refused : BootstrapEvent::Kind::Lost;
    if (!unowned_.contains(id)) events_.push_back({kind, id, error, {}});
    destroy(id);
  }

  void destroy(SocketId id) {
    unowned_.erase(id);
    const auto found = sockets_.find(id);
    if (found == sockets_.end()) return;
    watch(EPOLL_CTL_DEL, found->second.descriptor(), id, 0);  // close is not enough while a child holds a copy
    sockets_.erase(found);
  }

  void warnOnce(std::string_view activity, int error) {
    if (!std::exchange(warned_, true)) base::warn("cannot {}: {}", activity, base::explainErrno(error));
  }

  Descriptor epoll_;
  BootstrapListeners listeners_;
  fabric::Clock& clock_;
  SocketId nextId_ = listeners_.sockets.size();  // the listeners have the first ones
  std::unordered_map<SocketId, Socket> sockets_;
  // Sockets that the caller does not hold, oldest first, with their deadlines: those that have sent no hello yet,
  // and those that it closed before their reply was sent.
  std::map<SocketId, fabric::Time> unowned_;
  std::deque<BootstrapEvent> events_;
  std::optional<fabric::Time> resumeAcceptingAt_;
  bool warned_ = false;
  bool portsAreScarce_ = base::portsAreScarce();
};

Result<std::unique_ptr<fabric::Bootstrap>> bootstrapOver(BootstrapListeners listeners, fabric::Clock& clock) {
  const auto cannotWatch = [](int error) {
    return failure(Status::SystemError, "cannot watch for connections: " + base::explainErrno(error));
  };
  Descriptor epoll = Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (!epoll) return cannotWatch(errno);
  auto bootstrap = std::make_unique<TcpBootstrap>(std::move(epoll), std::move(listeners), clock);
  if (const int error = bootstrap->watchListeners(EPOLL_CTL_ADD, EPOLLIN)) return cannotWatch(error);
  return bootstrap;
}

}  // namespace

Result<std::unique_ptr<fabric::Bootstrap>> openBootstrap(std::span<const fabric::Nic> interfaces, PortRange ports,
                                                         fabric::Clock& clock) {
  return bootstrapOver(
      WEFT_TRY(BootstrapListeners::open(interfaces.first(std::min(interfaces.size(), fabric::kMaxNics)), ports)),
      clock);
}

Result<std::unique_ptr<fabric::Bootstrap>> openBootstrapAt(std::span<const base::IpAddress> addresses,
                                                           const base::HostPort& name, fabric::Clock& clock) {
  return bootstrapOver(WEFT_TRY(BootstrapListeners::openAt(addresses, name)), clock);
}

Result<std::unique_ptr<fabric::Bootstrap>> openOutgoingBootstrap(fabric::Clock& clock) {
  return bootstrapOver(BootstrapListeners{}, clock);
}

}  // namespace weft::host
