// An endpoint that closes on a thread of its own.
//
// cxi's fi_close waits up to 3 s for transfers that get no answer (txc_cleanup), and nothing tells beforehand whether
// it will. Under FI_THREAD_COMPLETION another thread may close an endpoint that shares its completion queue with no
// other. So each has its own queue, and the device goes on meanwhile.
#pragma once

#include <memory>
#include <span>

#include "ofi/closing_endpoints.h"
#include "ofi/endpoints.h"

namespace weft::ofi {

// Polls of `nicQueue` return its completions. `closing` must outlive it.
Result<std::unique_ptr<fabric::Endpoint>> openCxiEndpoint(CompletionQueue& nicQueue, const ProviderInfo& provider,
                                                          BoundRegions& boundRegions, size_t nic,
                                                          std::span<const fabric::Address> retired,
                                                          ClosingEndpoints& closing);

}  // namespace weft::ofi
