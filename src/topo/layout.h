// The devices as a tree of GPUs and NICs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "topo/pci.h"

namespace weft::topo {

// Where a device's NICs are on PCI, and their total speed.
struct DeviceLocation {
  std::vector<std::string> nics;  // PCI addresses, empty for a NIC that has none; NCCL is told of the first
  uint32_t speedMbps = 0;
};

// Devices that share a place (see PciDevice::places), and the GPUs to which they are the nearest.
struct Branch {
  std::string place;  // where all of them meet, as in "bridge 0000:45:00.0", "NUMA node 1" or "host"
  int numaNode = kNoNumaNode;
  std::vector<std::string> gpus;  // PCI addresses
  std::vector<size_t> devices;    // indexes
};

// Each device and each GPU is in one branch. GPUs that share nothing with any device are in a last one of their own.
std::vector<Branch> layOut(std::span<const DeviceLocation> devices, const PciTree& tree);

// The node that all the NICs are on, if there is one.
int commonNumaNode(std::span<const std::string> nics, const PciTree& tree);

}  // namespace weft::topo
