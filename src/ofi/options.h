// EndpointFids options. They came with libfabric 1.18 to 1.22, so a build on older headers does without.
#pragma once

#include <rdma/fi_endpoint.h>

#include "ofi/offer.h"

#define WEFT_HAS_EFA_OPTIONS (FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 22)

namespace weft::ofi {

inline constexpr bool kHasEfaOptions = WEFT_HAS_EFA_OPTIONS;

// Asks a trial endpoint what fi_getinfo does not tell, and corrects the offer's traits.
void probeOptions(Offer& offer, Need need);

// Sets what the traits rely on. It comes before fi_enable.
Result<void> setOptions(fid_ep* endpoint, const Offer& offer);

}  // namespace weft::ofi
