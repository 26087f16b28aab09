// Which NICs belong together because they sit beside the same GPU.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "topo/pci.h"

namespace weft::topo {

using NicGroup = std::vector<size_t>;  // indexes into the list of NICs

// `nics` holds PCI addresses, empty for a NIC that has none. NICs that are near no GPU form a last group.
// The result is empty if the tree gives no GPU a reason to prefer other NICs than the next GPU does.
std::vector<NicGroup> groupByNearestGpu(std::span<const std::string> nics, const PciTree& tree);

// The same on this host's tree, which is read only if it can matter.
std::vector<NicGroup> groupByNearestGpu(std::span<const std::string> nics);

}  // namespace weft::topo
