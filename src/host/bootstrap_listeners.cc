#include "host/bootstrap_listeners.h"

#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "base/try.h"
#include "host/tcp.h"

namespace weft::host {
namespace {

// Returns an errno value. If the port is 0, the kernel chooses one for the first socket, and the others take the same.
int addListener(BootstrapListeners& listeners, const fabric::Nic& nic) {
  const auto sameAddress = [&](const fabric::Nic& other) { return other.ip == nic.ip && !nic.ip.isLinkLocal(); };
  if (std::none_of(listeners.interfaces.begin(), listeners.interfaces.end(), sameAddress)) {
    const base::SocketAddress address(nic.ip, listeners.port, scopeOf(nic));
    Descriptor socket = openTcpSocket(address.family());
    if (!socket) return errno;
    if (const int error = listenOn(socket, address)) return error;
    const auto bound = base::SocketAddress::boundTo(socket.get());
    if (!bound) return errno;
    listeners.port = bound->port();
    listeners.sockets.push_back(std::move(socket));
  }
  listeners.interfaces.push_back(nic);
  return 0;
}

// Null if the port is taken on one of the addresses.
std::optional<BootstrapListeners> listenAt(std::span<const fabric::Nic> interfaces, uint16_t port,
                                           std::vector<std::string>& errors) {
  BootstrapListeners listeners;
  listeners.port = port;
  errors.clear();
  for (const fabric::Nic& nic : interfaces) {
    const int error = addListener(listeners, nic);
    if (error == EADDRINUSE) return std::nullopt;
    if (error == 0 || (nic.role != fabric::NicRole::Member && !listeners.sockets.empty())) continue;
    errors.push_back(base::format("cannot listen on {} ({}): {}", nic.name, nic.ip.text(), base::explainErrno(error)));
  }
  return listeners;
}

}  // namespace

Result<BootstrapListeners> BootstrapListeners::open(std::span<const fabric::Nic> interfaces, PortRange ports) {
  constexpr unsigned kKernelChoices = 64;  // a port that is free on one address may be taken on another
  const bool ranged = ports.high != 0;
  const unsigned low = std::max<unsigned>(ports.low, 1);
  if (ranged && low > ports.high) {
    return fail(Status::InvalidUsage,
                "the port range {} to {} is empty; check FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE", ports.low,
                ports.high);
  }

  const unsigned attempts = ranged ? ports.high - low + 1 : kKernelChoices;
  const auto start = static_cast<unsigned>(getpid());  // so that the ranks of a host try different ports first
  std::vector<std::string> errors;
  for (unsigned attempt = 0; attempt < attempts; ++attempt) {
    const auto port = static_cast<uint16_t>(ranged ? low + (start + attempt) % attempts : 0);
    std::optional<BootstrapListeners> listeners = listenAt(interfaces, port, errors);
    if (!listeners) continue;
    if (listeners->sockets.empty()) {
      return failure(Status::SystemError,
                     errors.empty() ? "there is no interface to listen on" : base::join(errors, "; "));
    }
    for (const std::string& error : errors) base::warn("{}. Peers will connect through the other interfaces", error);
    return std::move(*listeners);
  }
  if (!ranged) return fail(Status::SystemError, "no TCP port is free; widen the sysctl net.ipv4.ip_local_port_range");
  return fail(Status::SystemError,
              "no TCP port from {} to {} is free; widen FI_TCP_PORT_LOW_RANGE to FI_TCP_PORT_HIGH_RANGE", ports.low,
              ports.high);
}

Result<BootstrapListeners> BootstrapListeners::openAt(std::span<const base::IpAddress> addresses,
                                                      const base::HostPort& name) {
  std::vector<fabric::Nic> interfaces;
  for (const base::IpAddress& address : addresses) interfaces.push_back({.name = name.text(), .ip = address});
  std::vector<std::string> errors;
  std::optional<BootstrapListeners> listeners = listenAt(interfaces, name.port, errors);
  if (!listeners) errors = {base::format("cannot listen on {}: {}", name.text(), base::explainErrno(EADDRINUSE))};
  if (!listeners || listeners->sockets.empty()) return failure(Status::SystemError, base::join(errors, "; "));
  return std::move(*listeners);
}

unsigned scopeOf(const fabric::Nic& nic) { return if_nametoindex(nic.name.c_str()); }

}  // namespace weft::host
