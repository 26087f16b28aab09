#pragma once

#include <rdma/fi_domain.h>

#include "ofi/provider_info.h"

namespace weft::ofi {

// rxm locks an endpoint's buffers only when it first connects, and if that fails it returns FI_EAGAIN for ever. So this
// fails up front if RLIMIT_MEMLOCK is too low for the buffers of all the provider's NICs.
Result<void> checkLockedMemory(fid_domain* domain, const ProviderInfo& provider);

}  // namespace weft::ofi
