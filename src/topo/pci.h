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
  // A place is a part of the host that contains devices, known by its name. These are the places that contain this
  // device, largest first, as in "host", "NUMA node 0", "bus 0000:3a of NUMA node 0", "bridge 0000:3a:01.0".
  [[nodiscard]] std::vector<std::string> places() const;
  [[nodiscard]] bool isIn(std::string_view place) const;
};

struct PciTree {
  std::vector<PciDevice> gpus;  // all that the host has, whether this process may use them or not
  std::vector<PciDevice> others;
  std::map<int, std::vector<unsigned>> cpusByNumaNode;

  // Searches `others`. Null if the address is not there.
  [[nodiscard]] const PciDevice* find(std::string_view address) const;
};

// Takes tens of milliseconds. Empty if hwloc cannot tell.
PciTree readPciTree();

inline bool isBridge(std::string_view place) { return place.starts_with("bridge "); }
bool isPciAddress(std::string_view text);
// The address without its function number. The NICs on one card have the same, and share its PCI link.
std::string_view cardOf(std::string_view address);
// The device's folder under /sys/devices, by which NCCL places it; empty if there is none.
std::string pciPath(const std::string& address);

}  // namespace weft::topo
