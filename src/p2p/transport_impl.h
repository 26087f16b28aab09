#pragma once

#include <memory>

#include "link/setup.h"
#include "p2p/bulk_protocol.h"
#include "weft/transport.h"

namespace weft::p2p {

// A transport that connects comms, matches sends with receives and carries small messages itself.
// Large ones it leaves to `protocol`.
Result<std::unique_ptr<Transport>> openEngine(const link::Setup& setup, std::unique_ptr<Protocol> protocol);

}  // namespace weft::p2p
