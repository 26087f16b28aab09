// Listening sockets on several addresses at one port.
#pragma once

#include <span>
#include <vector>

#include "base/socket_address.h"
#include "fabric/fabric.h"
#include "host/descriptor.h"
#include "host/side_network.h"

namespace weft::host {

struct SideListeners {
  // Leaves out, with a warning, each interface whose address cannot be bound.
  static Result<SideListeners> open(std::span<const fabric::Nic> interfaces, PortRange ports);
  // A name may stand for addresses that this host has not, such as ::1 without IPv6. One must work.
  static Result<SideListeners> openAt(std::span<const base::IpAddress> addresses, const base::HostPort& name);

  std::vector<fabric::Nic> interfaces;
  std::vector<Descriptor> sockets;  // interfaces with the same address share one
  uint16_t port = 0;
};

// Non-blocking; empty, with errno set, on failure.
Descriptor openTcpSocket(int family);
// What tells link-local addresses on this interface from those on others.
unsigned scopeOf(const fabric::Nic& nic);

}  // namespace weft::host
