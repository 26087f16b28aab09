#pragma once

#include <memory>

#include "link/setup.h"
#include "p2p/bulk_protocol.h"
#include "weft/transport.h"

namespace weft::p2p {

// A transport that connects comms, matches sends with receives and carries small messages itself.
// Bulk messages it leaves to `protocol`.
Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup, std::unique_ptr<BulkProtocol> protocol);

}  // namespace weft::p2p
