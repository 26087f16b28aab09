// Applies base/time_wait.h to the sockets inside libfabric.
#pragma once

#include <memory>

#include "fabric/fabric.h"

namespace weft::ofi {

// The result's connections leave no TIME_WAIT behind. Only for tcp, and only if base::portsAreScarce.
std::unique_ptr<fabric::Endpoint> sparingPorts(std::unique_ptr<fabric::Endpoint> endpoint);

}  // namespace weft::ofi
