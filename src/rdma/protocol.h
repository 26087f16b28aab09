#pragma once

#include <memory>

#include "link/setup.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::rdma {

// A transport that writes large messages straight into their buffers, striped over all rails, with failover.
Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup);

}  // namespace weft::rdma
