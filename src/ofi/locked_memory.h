#pragma once

#include <rdma/fi_domain.h>

#include "ofi/offer.h"

namespace weft::ofi {

// rxm locks an endpoint's buffers only when it first connects, and if it cannot, it looks busy for ever.
// This fails at once if the limit on locked memory cannot hold those of all the offer's NICs.
Result<void> checkLockedMemory(fid_domain* domain, const Offer& offer);

}  // namespace weft::ofi
