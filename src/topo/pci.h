// Where NICs and GPUs sit on the PCI bus.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::topo {

struct PciDevice {
  std::string address;            // as in "0000:3b:00.0"
  std::vector<uint64_t> bridges;  // names for the bridges above it, from its host bridge down
};

struct PciTree {
  std::vector<PciDevice> gpus;
  std::vector<PciDevice> others;
};

// Takes tens of milliseconds. Empty if hwloc cannot tell.
PciTree readPciTree();

bool isPciAddress(std::string_view text);
// The device's folder under /sys/devices, by which NCCL places it; empty if there is none.
std::string pciPath(const std::string& address);

}  // namespace weft::topo
