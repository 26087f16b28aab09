// The side channel over the kernel's TCP.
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
Result<std::unique_ptr<fabric::Bootstrap>> openSideNetwork(std::span<const fabric::Nic> interfaces, PortRange ports,
                                                           fabric::Clock& clock);
// Listens where the user said: on `addresses`, which are those of its host.
Result<std::unique_ptr<fabric::Bootstrap>> openSideDoor(std::span<const base::IpAddress> addresses,
                                                        const base::HostPort& name, fabric::Clock& clock);
// Listens nowhere.
Result<std::unique_ptr<fabric::Bootstrap>> openSideDialler(fabric::Clock& clock);

}  // namespace weft::host
