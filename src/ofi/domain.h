#pragma once

#include <memory>

#include "fabric/fabric.h"
#include "ofi/provider_info.h"

namespace weft::ofi {

// A domain over all the NICs in `provider`, of which there are at most kMaxNics.
Result<std::unique_ptr<fabric::Domain>> openDomain(ProviderInfo provider, WaitObject waitObject);

}  // namespace weft::ofi
