// fabric::Bootstrap over the kernel's TCP.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/host_port.h"
#include "fabric/host.h"
#include "weft/status.h"

namespace weft::host {

// Inclusive, as in FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE. With `high` zero the kernel chooses.
struct PortRange {
  uint16_t low = 0;
  uint16_t high = 0;
};

// Listens on the addresses of `interfaces` and on no other; it is an error only if none of them can be bound.
// The result is for one thread at a time, and `clock` outlives it.
Result<std::unique_ptr<fabric::Bootstrap>> openBootstrap(std::span<const fabric::Nic> interfaces, PortRange ports,
                                                         fabric::Clock& clock);
// Listens at `name`, which the user gave. `addresses` are what its host resolves to.
Result<std::unique_ptr<fabric::Bootstrap>> openBootstrapAt(std::span<const base::IpAddress> addresses,
                                                           const base::HostPort& name, fabric::Clock& clock);
// Listens nowhere, and can only connect.
Result<std::unique_ptr<fabric::Bootstrap>> openOutgoingBootstrap(fabric::Clock& clock);

}  // namespace weft::host
