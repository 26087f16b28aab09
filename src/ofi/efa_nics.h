// Asks rdma-core about the EFA NICs, for what must be known before libfabric starts its efa provider.
#pragma once

namespace weft::ofi {

// False also on a host without EFA NICs.
bool anyEfaNicLacksRdma();

}  // namespace weft::ofi
