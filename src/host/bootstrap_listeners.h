// Listening sockets on several addresses at one port.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/socket_address.h"
#include "fabric/fabric.h"
#include "host/bootstrap.h"
#include "host/descriptor.h"

namespace weft::host {

struct BootstrapListeners {
  // Leaves out each interface whose address cannot be bound, with a warning unless it is a standby.
  static Result<BootstrapListeners> open(std::span<const fabric::Nic> interfaces, PortRange ports);
  // A name may resolve to addresses that this host lacks, such as ::1 without IPv6, so one that works is enough.
  static Result<BootstrapListeners> openAt(std::span<const base::IpAddress> addresses, const base::HostPort& name);

  std::vector<fabric::Nic> interfaces;
  std::vector<Descriptor> sockets;  // interfaces with the same address share one
  uint16_t port = 0;
};

// The IPv6 scope id of the interface, which a link-local address needs.
unsigned scopeOf(const fabric::Nic& nic);

}  // namespace weft::host
