#include "cli/launch/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/ip_address.h"
#include "base/try.h"
#include "host/resolver.h"

namespace weft::cli {
namespace {

void setOption(const Socket& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

Result<Socket> openSocket(const base::SocketAddress& address) {
  Socket opened(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!opened) return failure(Status::SystemError, base::explainErrno(errno));
  setOption(opened, SOL_SOCKET, SO_REUSEADDR, 1);
  setOption(opened, IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
  if (address.family() == AF_INET6) setOption(opened, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return opened;
}

Result<Socket> listenOn(const std::string& ip, uint16_t port) {
  const base::SocketAddress address = WEFT_TRY(host::resolve(ip, port)).front();
  Socket listener = WEFT_TRY(openSocket(address));
  if (bind(listener.get(), address.raw(), address.size()) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return failure(Status::SystemError, base::explainErrno(errno));
  }
  return listener;
}

Result<Socket> listenEverywhere(uint16_t port) {
  auto bothFamilies = listenOn("::", port);
  return bothFamilies ? std::move(bothFamilies) : listenOn("0.0.0.0", port);
}

Result<Socket> connectTo(const base::SocketAddress& address, Seconds limit) {
  Socket connection = WEFT_TRY(openSocket(address));
  int error = connect(connection.get(), address.raw(), address.size()) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    error = ETIMEDOUT;
    socklen_t size = sizeof error;
    if (await({connection.get(), POLLOUT, 0}, limit)) getsockopt(connection.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) return failure(Status::RemoteError, base::explainErrno(error));
  return connection;
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Result<SocketPair> makeSocketPair(int type) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail(Status::SystemError, "cannot connect local processes: {}", base::explainErrno(errno));
  }
  return SocketPair{Socket(ends[0]), Socket(ends[1])};
}

Result<Socket> listenAt(const Address& address) {
  const std::string host = address.hosts.front() == "localhost" ? "127.0.0.1" : address.hosts.front();
  const bool exact = address.hosts.size() == 1 && base::IpAddress::parse(host);
  auto listener = exact ? listenOn(host, address.port) : listenEverywhere(address.port);
  if (listener) return listener;
  return fail(Status::SystemError,
              "rank 0 cannot listen at {}: {}; pass --coordinator HOST:PORT with its own address and a free port",
              address.text(), listener.error().message);
}

uint16_t portOf(const Socket& listener) {
  sockaddr_in6 address{};  // both families keep the port in the same place
  socklen_t size = sizeof address;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Result<Socket> acceptFrom(const Socket& listener) {
  Socket accepted(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!accepted && (errno == EMFILE || errno == ENFILE)) {
    return fail(Status::SystemError, "cannot accept another rank: {}", base::explainErrno(errno));
  }
  return accepted;
}

Result<Socket> dial(const std::string& host, uint16_t port, Seconds limit) {
  const std::vector<base::SocketAddress> addresses = WEFT_TRY(host::resolve(host, port));
  for (size_t index = 0;; ++index) {
    auto connection = connectTo(addresses[index], limit);
    if (connection || index + 1 == addresses.size()) return connection;
  }
}

bool awaitAny(std::span<pollfd> events, Seconds limit) {
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(std::max(limit, Seconds::zero()));
  return poll(events.data(), events.size(), static_cast<int>(milliseconds.count())) > 0;
}

bool await(pollfd event, Seconds limit) { return awaitAny({&event, 1}, limit); }

}  // namespace weft::cli
