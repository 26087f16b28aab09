#pragma once

#include <memory>

#include "link/setup.h"
#include "match/mover.h"
#include "weft/transport.h"

namespace weft::match {

// A transport that connects comms, matches sends with receives and carries small messages itself.
// Large ones it leaves to `protocol`.
Result<std::unique_ptr<Transport>> openEngine(const link::Setup& setup, std::unique_ptr<Protocol> protocol);

}  // namespace weft::match
