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

struct NearestPlace {
  size_t index = 0;    // into the meeting places; past their end if the GPU shares only the host with them
  std::string shared;  // the smallest place that holds both that one and the GPU
};

// For each GPU of the tree, the meeting place with which it shares the most. Among equals, one that holds the GPU wins,
// and then the one with the fewest GPUs.
std::vector<NearestPlace> nearestPlaces(std::span<const std::string> places, const PciTree& tree);

// Whether the GPU and the NIC at these PCI addresses reach each other without passing a CPU.
bool sharesSwitch(std::string_view gpu, std::string_view nic, const PciTree& tree);

}  // namespace weft::topo
