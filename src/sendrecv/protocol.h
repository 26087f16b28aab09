#pragma once

#include <memory>

#include "link/setup.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::sendrecv {

// A transport that moves large messages as tagged sends, on one rail at a time.
Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup);

}  // namespace weft::sendrecv
