// The two implementations of fabric::Endpoint. `nic` indexes the provider's NICs. The queue, the provider and the
// regions must outlive the endpoint.
#pragma once

#include <memory>
#include <span>

#include "fabric/fabric.h"
#include "ofi/bound_regions.h"
#include "ofi/completion_queue.h"

namespace weft::ofi {

// An endpoint that is one fid_ep, with an address vector of its own.
class SingleEndpoint : public fabric::Endpoint {
 public:
  [[nodiscard]] virtual fid_ep* handle() const = 0;
  // Empties the address vector, which makes efa drop what it still means to send or receive. It crashes if a write or
  // a read then succeeds, or if any packet times out. Afterwards this object can only be destroyed.
  virtual void forgetPeers() noexcept = 0;
  // For a caller who closes the fid_ep itself. Once it has, this object can only be destroyed.
  [[nodiscard]] virtual Fid<fid_ep> releaseHandle() = 0;
};

// The most posts that an endpoint takes at a time.
struct QueueSizes {
  size_t transmit = SIZE_MAX;
  size_t receive = SIZE_MAX;
};

// On one FI_EP_RDM endpoint: for every provider but plain verbs.
Result<std::unique_ptr<SingleEndpoint>> openRdmEndpoint(CompletionQueue& cq, const ProviderInfo& provider,
                                                        BoundRegions& boundRegions, size_t nic,
                                                        std::span<const fabric::Address> retired,
                                                        QueueSizes sizes = {});

// On FI_EP_MSG connections: for plain verbs. See connections.h.
Result<std::unique_ptr<fabric::Endpoint>> openMsgEndpoint(CompletionQueue& cq, const ProviderInfo& provider, size_t nic,
                                                          std::span<const fabric::Address> retired);

}  // namespace weft::ofi
