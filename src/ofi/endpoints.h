// The two implementations of fabric::Endpoint. `nic` indexes the provider's NICs. The queue, the provider and the
// regions must outlive the endpoint.
#pragma once

#include <memory>
#include <span>

#include "fabric/fabric.h"
#include "ofi/bound_regions.h"
#include "ofi/completion_queue.h"

namespace weft::ofi {

// On one FI_EP_RDM endpoint: for every provider but plain verbs.
Result<std::unique_ptr<fabric::Endpoint>> openRdmEndpoint(CompletionQueue& cq, const ProviderInfo& provider,
                                                          BoundRegions& boundRegions, size_t nic,
                                                          std::span<const fabric::Address> retired);

// On FI_EP_MSG connections: for plain verbs. See connections.h.
Result<std::unique_ptr<fabric::Endpoint>> openMsgEndpoint(CompletionQueue& cq, const ProviderInfo& provider, size_t nic,
                                                          std::span<const fabric::Address> retired);

}  // namespace weft::ofi
