// Closes an endpoint of efa's own protocol without waiting for the NIC.
//
// fi_close waits for the NIC to finish with the endpoint's packets, and for a peer that is silent that takes until the
// NIC gives up. The device's lock would be held all that time. So such an endpoint stays open, and is polled, until
// closing it will be quick. Many of its packets are efa's own and cannot be seen. It therefore pings each peer that
// they may be for: once the ping has arrived or timed out, so has what was sent before it.
#pragma once

#include <memory>
#include <set>

#include "ofi/closing_endpoints.h"
#include "ofi/efa_queue_pair.h"

namespace weft::ofi {

// Closes it now if that is quick, or has to be. `senders` are the peers that may have sent it tagged messages.
void closeEfaEndpoint(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders,
                      ClosingEndpoints& closing) noexcept;

}  // namespace weft::ofi
