// fabric::Endpoint on efa's own protocol, which it runs on top of the NIC unless efa-direct is chosen.
#pragma once

#include <memory>

#include "ofi/closing_endpoints.h"
#include "ofi/efa_queue_pair.h"

namespace weft::ofi {

// Corrects the provider's traits by what its release and its NICs can do. Call after probeOptions.
void adaptToEfaProtocol(ProviderInfo& provider);

// `closing` outlives the result.
std::unique_ptr<fabric::Endpoint> makeEfaEndpoint(std::unique_ptr<EfaQueuePair> pair, const fabric::Traits& traits,
                                                  ClosingEndpoints& closing);

}  // namespace weft::ofi
