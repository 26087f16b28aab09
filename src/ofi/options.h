// Endpoint options (fi_setopt). They came with libfabric 1.18 to 1.22, so a build on older headers does without.
#pragma once

#include <rdma/fi_endpoint.h>

#include <functional>

#include "ofi/provider_info.h"

#define WEFT_HAS_EFA_OPTIONS (FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 22)

namespace weft::ofi {

inline constexpr bool kHasEfaOptions = WEFT_HAS_EFA_OPTIONS;

// Runs `use` on a throwaway endpoint, not yet enabled, of the first NIC that opens.
Result<void> withTrialEndpoint(const ProviderInfo& provider, const std::function<Result<void>(fid_ep*)>& use);

// Corrects the provider's traits by what only endpoint options reveal: emulated writes, and 128-byte ordering.
void probeOptions(ProviderInfo& provider, const Hints& hints);

// Sets the options that the traits rely on. Call before fi_enable.
Result<void> setOptions(fid_ep* endpoint, const ProviderInfo& provider);

}  // namespace weft::ofi
