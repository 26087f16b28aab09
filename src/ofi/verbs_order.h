// Whether verbs NICs write each aligned 128 bytes in order, as NCCL's LL128 protocol needs. libfabric cannot tell, so
// this asks rdma-core, about a queue pair that is connected to itself.
//
// The answer covers the NIC's writes to PCI, into memory that is registered without relaxed ordering, as libfabric's
// always is. It does not cover the way from there into a GPU: NCCL judges that itself, by the GPU and the PCI path.
#pragma once

#include <cstdint>
#include <functional>

#include "ofi/provider_info.h"

struct ibv_qp;  // NOLINT(readability-identifier-naming): rdma-core's

namespace weft::ofi {

// Like ibv_query_qp_data_in_order.
using OrderQuery = std::function<int(ibv_qp* queuePair, int opcode, uint32_t flags)>;

// rdma-core's own. Null if it is too old to have one.
OrderQuery findOrderQuery();

// Sets the traits landsInOrder128 and landsWholeWords if `keepsOrder` says yes for every NIC. Otherwise the error says
// why not. A NIC that fails is asked again, since hosts that differ in this refuse each other. If it keeps failing, the
// provider gets a warning.
Result<void> learnOrder(ProviderInfo& provider, const std::function<Result<bool>(const NicInfo&)>& keepsOrder);

// The same, with rdma-core's answers.
Result<void> probeVerbsOrder(ProviderInfo& provider, const OrderQuery& query);

}  // namespace weft::ofi
