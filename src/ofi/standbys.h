// What a device offers to its peers besides its own NICs.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ofi/provider_info.h"
#include "topo/pci.h"

namespace weft::ofi {

// The device's members, by their indexes in `host.nics`, and after them its standbys: at most kMaxNics in all. On tcp,
// where a standby costs next to nothing, those are any other addresses. Elsewhere all memory is registered with each
// NIC, so only a device of one NIC gets a standby, and only one.
std::vector<NicInfo> withStandbys(const ProviderInfo& host, std::span<const size_t> members, const topo::PciTree& tree);

// At most kMaxNics of the interfaces, which come best first. Each role takes turns with the others, since a handle may
// have room for only the first few.
std::vector<fabric::Nic> orderForBootstrap(std::span<const fabric::Nic> interfaces);

}  // namespace weft::ofi
