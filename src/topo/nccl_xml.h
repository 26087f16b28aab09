// What NCCL must be told about a host beyond what it reads from sysfs, in the format of NCCL_TOPO_FILE.
//
// NCCL treats a device as one PCI function, and so caps a group of NICs at the bandwidth of the first one's link. It
// fills in whatever a topology file leaves out, and drops what it does not use, such as hidden GPUs. So the file holds
// only the corrections, and the bridges above them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "topo/layout.h"
#include "topo/pci.h"

namespace weft::topo {

enum class RootBuses : uint8_t {
  AsShown,
  AreSwitches,  // the hypervisor shows each PCI switch as a root bus, between whose devices NCCL would avoid GPUDirect
};

// Empty if there is nothing to correct. For `cpuAttributes`, see nccl_cpu.h.
std::string correctionsForNccl(std::span<const DeviceLocation> devices, const PciTree& tree, RootBuses rootBuses,
                               std::string_view cpuAttributes);

}  // namespace weft::topo
