// Whether verbs NICs write in order, as NCCL's LL and LL128 protocols need. libfabric cannot tell, so this asks
// rdma-core, about a queue pair that is connected to itself.
//
// LL needs only that each aligned 8 bytes land at once. NCCL's own transport assumes that of every NIC, but rdma-core
// promises nothing less than the order of 128 bytes. So a NIC that does not promise that gets neither protocol.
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

enum class WriteOrder : uint8_t {
  None,
  Words,  // the NIC keeps the order, but the host may not keep that of separate words
  Bytes128,
};

// Sets the traits by the weakest order of any NIC. Unless that is Bytes128, the error says why. A NIC that fails is
// asked again, since hosts that differ in this refuse each other. If it keeps failing, the provider gets a warning.
Result<void> learnOrder(ProviderInfo& provider, const std::function<Result<WriteOrder>(const NicInfo&)>& orderOf);

// The same, with rdma-core's answers.
Result<void> probeVerbsOrder(ProviderInfo& provider, const OrderQuery& query);

}  // namespace weft::ofi
