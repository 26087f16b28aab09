#pragma once

#include <memory>
#include <span>

#include "fabric/fabric.h"
#include "ofi/bound_regions.h"
#include "ofi/completion_queue.h"

namespace weft::ofi {

// A fabric::Endpoint on one FI_EP_RDM endpoint, for every provider but plain verbs. `nic` indexes the provider's NICs.
// What is passed by reference must outlive the endpoint.
Result<std::unique_ptr<fabric::Endpoint>> openRdmEndpoint(CompletionQueue& cq, const ProviderInfo& provider,
                                                          BoundRegions& boundRegions, size_t nic,
                                                          std::span<const fabric::Address> retired);

}  // namespace weft::ofi
