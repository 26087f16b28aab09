#include "ofi/listener_guard.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <chrono>
#include <limits>

#include "ofi/open_descriptors.h"

namespace weft::ofi {
namespace {

constexpr int kKeepAliveProbes = 11;

int optionOf(int descriptor, int level, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(descriptor, level, option, &value, &size) == 0 ? value : 0;
}

bool isBoundTo(int descriptor, const base::SocketAddress& address) {
  const auto bound = base::SocketAddress::boundTo(descriptor);
  return bound && bound->port() == address.port() && bound->ip() == address.ip();
}

bool listensAt(int descriptor, const base::SocketAddress& address) {
  return isBoundTo(descriptor, address) && optionOf(descriptor, SOL_SOCKET, SO_ACCEPTCONN) != 0;
}

int findListener(const base::SocketAddress& address, int likelyDescriptor) {
  if (listensAt(likelyDescriptor, address)) return likelyDescriptor;
  int found = -1;
  forEachDescriptor([&](int descriptor) {
    if (found < 0 && listensAt(descriptor, address)) found = descriptor;
  });
  return found;
}

// Of any guarded listener. libfabric makes a socket nonblocking once it has read the request.
bool awaitsRequest(int descriptor) {
  return (fcntl(descriptor, F_GETFL) & O_NONBLOCK) == 0 &&
         optionOf(descriptor, IPPROTO_TCP, TCP_KEEPCNT) == kKeepAliveProbes &&
         optionOf(descriptor, SOL_SOCKET, SO_ACCEPTCONN) == 0;
}

// If a request is lost and a later segment is not, accept() returns a connection that has nothing to read.
void resetThoseAwaitingRequests(const base::SocketAddress& address) {
  using Clock = std::chrono::steady_clock;
  // A search for each of thousands of endpoints that close together would take many seconds. So a long one that finds
  // nothing at any listener stands for about ten times as long as it takes.
  constexpr std::chrono::microseconds kStandsPerDescriptor{10};
  constexpr int kManyDescriptors = 1000;
  thread_local Clock::time_point noneUntil;
  const Clock::time_point start = Clock::now();
  if (start < noneUntil) return;

  int searched = 0;
  bool any = false;
  forEachDescriptor([&](int descriptor) {
    ++searched;
    if (!awaitsRequest(descriptor)) return;
    any = true;
    const sockaddr nowhere{AF_UNSPEC, {}};
    if (isBoundTo(descriptor, address)) static_cast<void>(connect(descriptor, &nowhere, sizeof nowhere));
  });
  if (!any && searched > kManyDescriptors) noneUntil = Clock::now() + searched * kStandsPerDescriptor;
}

}  // namespace

int ListenerGuard::nextDescriptor() {
  const int probe = eventfd(0, EFD_CLOEXEC);
  if (probe >= 0) close(probe);
  return probe;
}

ListenerGuard::ListenerGuard(const base::SocketAddress& address, int likelyDescriptor)
    : socket_(findListener(address, likelyDescriptor)), owner_(getpid()) {
  if (socket_ < 0) return;
  const auto set = [this](int level, int option, int value) {
    setsockopt(socket_, level, option, &value, sizeof value);
  };
  // accept() does not see a connection until it has sent something. Ask for the longest wait that the kernel allows.
  set(IPPROTO_TCP, TCP_DEFER_ACCEPT, std::numeric_limits<int>::max());
  // Accepted sockets inherit the rest. One ends within 5 s if its sender's host has forgotten it, and after a minute
  // if that host does not answer. A shorter outage leaves it alone.
  set(IPPROTO_TCP, TCP_KEEPIDLE, 5);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, kKeepAliveProbes);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  // A real request arrives in one segment and never waits.
  const timeval timeout{0, 1000};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

void ListenerGuard::stopAccepting() const {
  if (socket_ < 0 || getpid() != owner_) return;  // a forked child shares its parent's sockets
  if (const auto address = base::SocketAddress::boundTo(socket_)) resetThoseAwaitingRequests(*address);
  shutdown(socket_, SHUT_RDWR);
}

}  // namespace weft::ofi
