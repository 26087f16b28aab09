// Which NICs belong together because they sit beside the same GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "topo/pci.h"

namespace weft::topo {

using NicGroup = std::vector<size_t>;  // indexes into the list of NICs

enum class DataPath : uint8_t {
  Direct,      // the NICs move the bytes, and each GPU should have its own
  ThroughCpu,  // the kernel copies the bytes, so NICs form one group unless GPUs differ in their nearest NICs
};

// `nics` holds PCI addresses, empty for a NIC that has none. Each NIC is in one group. The groups that serve a GPU come
// first, in the order of their PCI addresses, which hosts of one kind have in common. Without GPUs there is one group.
std::vector<NicGroup> groupByNearestGpu(std::span<const std::string> nics, const PciTree& tree, DataPath dataPath);

// The NICs outside `device`, by how well they could stand in for its first one. Those that are as near to a GPU come
// first, which keeps storage ports last, and among them the nearest. Equally near NICs stand in for each other in
// pairs.
NicGroup neighboursOf(std::span<const size_t> device, std::span<const std::string> nics, const PciTree& tree);

// The smallest place (see PciDevice::places) that holds all the NICs and a GPU, or else the whole host.
std::string meetingPlace(std::span<const std::string> nics, const PciTree& tree);
// The index of the smallest of `places` that holds the GPU, or places.size() if none does.
size_t nearestPlace(const PciDevice& gpu, std::span<const std::string> places);

}  // namespace weft::topo
