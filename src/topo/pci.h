// Where NICs and GPUs sit on the PCI bus, and which CPUs are beside them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft::topo {

inline constexpr int kNoNumaNode = -1;
inline constexpr std::string_view kWholeHost = "host";

// A bridge or a device, with the link above it.
struct PciHop {
  std::string address;           // as in "0000:3b:00.0"
  float gigabytesPerSecond = 0;  // zero if unknown
};

struct PciDevice {
  int numaNode = kNoNumaNode;
  std::string hostBridge;    // as in "0000:3a"
  std::vector<PciHop> path;  // from the root port down to the device itself

  [[nodiscard]] const std::string& address() const { return path.back().address; }
  // What it is part of, from the whole host down to its own port, as in "host", "NUMA node 0", "bridge 0000:3a:01.0".
  [[nodiscard]] std::vector<std::string> places() const;
  [[nodiscard]] bool isIn(std::string_view place) const;
};

struct PciTree {
  std::vector<PciDevice> gpus;  // all that the host has, whether this process may use them or not
  std::vector<PciDevice> others;
  std::map<int, std::vector<unsigned>> cpusByNumaNode;

  // Among the others. Null if it is not there.
  [[nodiscard]] const PciDevice* find(std::string_view address) const;
};

// Takes tens of milliseconds. Empty if hwloc cannot tell.
PciTree readPciTree();

bool isPciAddress(std::string_view text);
// The address without its function. The ports of one card have the same, and share its link.
std::string_view cardOf(std::string_view address);
// The device's folder under /sys/devices, by which NCCL places it; empty if there is none.
std::string pciPath(const std::string& address);

}  // namespace weft::topo
