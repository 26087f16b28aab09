// The choices among NICs and their addresses that only verbs needs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ofi/provider_info.h"
#include "topo/grouping.h"
#include "topo/rdma_sysfs.h"

namespace weft::ofi {

// `entries` has one element for each address of each NIC, once with GPU memory if libfabric offers that, and once
// without. Gives the provider one for each NIC that can be used. An error's message follows the provider's name.
Result<void> chooseVerbsEntries(std::vector<NicInfo> entries, const topo::RdmaSysfs& sysfs, ProviderInfo& provider);

// If libfabric would offer no GPU memory on one of these NICs because of its name: why, worded to follow the
// provider's name. Otherwise empty.
std::string gpuObstacleInNames(std::span<const NicInfo> nics);

// Like topo::groupByNearestGpu, but a NIC beside a better one forms a group of its own, after all others. A NIC that
// is slower, or of another link layer than most of the host's bandwidth, is likely to be for storage or the front end.
std::vector<topo::NicGroup> groupAlikeNics(std::span<const NicInfo> nics, const topo::PciTree& tree);

}  // namespace weft::ofi
