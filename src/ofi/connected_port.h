#pragma once

#include <memory>
#include <span>

#include "fabric/fabric.h"
#include "ofi/engine.h"

namespace weft::ofi {

// A port made of connections; see connections.h. `nic` indexes the offer's NICs. The engine and the offer outlive it.
Result<std::unique_ptr<fabric::Endpoint>> openConnectedPort(Engine& engine, const Offer& offer, size_t nic,
                                                            std::span<const fabric::Address> retired);

}  // namespace weft::ofi
