#include "ofi/listener_guard.h"

#include <dirent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstdlib>
#include <limits>
#include <memory>

namespace weft::ofi {
namespace {

bool listensAt(int descriptor, const base::SocketAddress& address) {
  const auto bound = base::SocketAddress::boundTo(descriptor);
  if (!bound || bound->port() != address.port() || bound->ip() != address.ip()) return false;
  int listening = 0;
  socklen_t size = sizeof listening;
  return getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) == 0 && listening != 0;
}

int findListener(const base::SocketAddress& address, int likelyDescriptor) {
  if (listensAt(likelyDescriptor, address)) return likelyDescriptor;
  const std::unique_ptr<DIR, int (*)(DIR*)> descriptors(opendir("/proc/self/fd"), closedir);
  while (const dirent* entry = descriptors ? readdir(descriptors.get()) : nullptr) {
    const int descriptor = std::atoi(entry->d_name);
    if (listensAt(descriptor, address)) return descriptor;
  }
  return -1;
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
  set(IPPROTO_TCP, TCP_KEEPCNT, 11);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  // A real request arrives in one segment and never waits.
  const timeval timeout{0, 1000};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

void ListenerGuard::stopAccepting() const {
  if (socket_ >= 0 && getpid() == owner_) shutdown(socket_, SHUT_RDWR);  // a forked child shares its parent's socket
}

}  // namespace weft::ofi
