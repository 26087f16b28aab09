// The NICs of a provider that drives hardware, as far as the user's settings allow them.
#pragma once

#include <vector>

#include "ofi/provider_info.h"
#include "topo/rdma_sysfs.h"

namespace weft::ofi {

// `entries` come from fi_getinfo, which lists each NIC once per address and variant. Fills in the provider's NICs and
// warnings.
OrRejection<void> chooseAdapters(std::vector<Info> entries, const Hints& hints,
                                 const std::vector<topo::NetInterface>& interfaces, const topo::RdmaSysfs& sysfs,
                                 ProviderInfo& provider);

}  // namespace weft::ofi
