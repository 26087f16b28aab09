#include "host/side_listeners.h"

#include <net/if.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/log.h"

namespace weft::host {
namespace {

// Returns an errno value. The first socket settles a port of zero.
int addListener(SideListeners& listeners, const fabric::Nic& nic) {
  const auto sameAddress = [&](const fabric::Nic& other) { return other.ip == nic.ip && !nic.ip.isLinkLocal(); };
  if (std::none_of(listeners.interfaces.begin(), listeners.interfaces.end(), sameAddress)) {
    const base::SocketAddress address(nic.ip, listeners.port, scopeOf(nic));
    Descriptor socket = openTcpSocket(address.family());
    if (!socket) return errno;
    const int reuse = 1;  // the last job's connections may linger on a port in the user's range
    setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    if (bind(socket.get(), address.raw(), address.size()) != 0 || listen(socket.get(), SOMAXCONN) != 0) return errno;
    const auto bound = base::SocketAddress::boundTo(socket.get());
    if (!bound) return errno;
    listeners.port = bound->port();
    listeners.sockets.push_back(std::move(socket));
  }
  listeners.interfaces.push_back(nic);
  return 0;
}

// Null if the port is taken on one of the addresses.
std::optional<SideListeners> listenAt(std::span<const fabric::Nic> interfaces, uint16_t port,
                                      std::vector<std::string>& faults) {
  SideListeners listeners;
  listeners.port = port;
  faults.clear();
  for (const fabric::Nic& nic : interfaces) {
    const int error = addListener(listeners, nic);
    if (error == EADDRINUSE) return std::nullopt;
    if (error == 0) continue;
    faults.push_back(base::format("cannot listen on {} ({}): {}", nic.name, nic.ip.text(), base::explainErrno(error)));
  }
  return listeners;
}

}  // namespace

Result<SideListeners> SideListeners::open(std::span<const fabric::Nic> interfaces, PortRange ports) {
  constexpr unsigned kKernelChoices = 64;
  const bool ranged = ports.high != 0;
  const unsigned low = std::max<unsigned>(ports.low, 1);
  if (ranged && low > ports.high) {
    return failure(Status::InvalidUsage, base::format("the port range {} to {} is empty; check FI_TCP_PORT_LOW_RANGE "
                                                      "and FI_TCP_PORT_HIGH_RANGE",
                                                      ports.low, ports.high));
  }

  const unsigned attempts = ranged ? ports.high - low + 1 : kKernelChoices;
  const auto start = static_cast<unsigned>(getpid());  // keeps a host's ranks out of one another's way
  std::vector<std::string> faults;
  for (unsigned attempt = 0; attempt < attempts; ++attempt) {
    const auto port = static_cast<uint16_t>(ranged ? low + (start + attempt) % attempts : 0);
    std::optional<SideListeners> listeners = listenAt(interfaces, port, faults);
    if (!listeners) continue;
    if (listeners->sockets.empty()) {
      return failure(Status::SystemError,
                     faults.empty() ? "there is no interface to listen on" : base::join(faults, "; "));
    }
    for (const std::string& fault : faults) base::warn("{}. Peers will connect through the other interfaces", fault);
    return std::move(*listeners);
  }
  if (!ranged)
    return failure(Status::SystemError, "no TCP port is free; widen the sysctl net.ipv4.ip_local_port_range");
  return failure(Status::SystemError, base::format("no TCP port from {} to {} is free; widen FI_TCP_PORT_LOW_RANGE to "
                                                   "FI_TCP_PORT_HIGH_RANGE",
                                                   ports.low, ports.high));
}

Result<SideListeners> SideListeners::openAt(std::span<const base::IpAddress> addresses, const base::HostPort& name) {
  std::vector<fabric::Nic> interfaces;
  for (const base::IpAddress& address : addresses) interfaces.push_back({.name = name.text(), .ip = address});
  std::vector<std::string> faults;
  std::optional<SideListeners> listeners = listenAt(interfaces, name.port, faults);
  if (!listeners) faults = {base::format("cannot listen on {}: {}", name.text(), base::explainErrno(EADDRINUSE))};
  if (!listeners || listeners->sockets.empty()) return failure(Status::SystemError, base::join(faults, "; "));
  return std::move(*listeners);
}

Descriptor openTcpSocket(int family) {
  return Descriptor::open([&] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

unsigned scopeOf(const fabric::Nic& nic) { return if_nametoindex(nic.name.c_str()); }

}  // namespace weft::host
