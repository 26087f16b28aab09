#pragma once

#include <memory>
#include <span>

#include "fabric/fabric.h"
#include "ofi/completion_queue.h"

namespace weft::ofi {

// A fabric::Endpoint built from FI_EP_MSG connections; see connections.h. `nic` indexes the provider's NICs. The queue
// and the provider must outlive the endpoint.
Result<std::unique_ptr<fabric::Endpoint>> openMsgEndpoint(CompletionQueue& cq, const ProviderInfo& provider, size_t nic,
                                                          std::span<const fabric::Address> retired);

}  // namespace weft::ofi
