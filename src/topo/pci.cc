#include "topo/pci.h"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <climits>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace weft::topo {
namespace {

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

Topology loadPciOnly() {
  hwloc_topology_t created = nullptr;
  Topology topology(hwloc_topology_init(&created) == 0 ? created : nullptr, hwloc_topology_destroy);
  if (!topology) return topology;
  hwloc_topology_set_all_types_filter(created, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
#if HWLOC_API_VERSION >= 0x20100
  // This back end would move the calling thread to every CPU in turn.
  hwloc_topology_set_components(created, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
  if (hwloc_topology_load(created) != 0) topology.reset();
  return topology;
}

// The class alone would also match a server's management console.
bool isGpu(const hwloc_obj& device) {
  constexpr unsigned kNvidia = 0x10de;
  constexpr unsigned kAmd = 0x1002;
  constexpr unsigned kDisplayClass = 0x03;
  constexpr unsigned kAcceleratorClass = 0x12;
  const auto& pci = device.attr->pcidev;
  const unsigned baseClass = pci.class_id >> 8U;
  return (pci.vendor_id == kNvidia || pci.vendor_id == kAmd) &&
         (baseClass == kDisplayClass || baseClass == kAcceleratorClass);
}

PciDevice locate(const hwloc_obj& device) {
  const auto& pci = device.attr->pcidev;
  PciDevice located{base::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func), {}};
  for (const hwloc_obj* above = device.parent; above != nullptr && above->type == HWLOC_OBJ_BRIDGE;
       above = above->parent) {
    located.bridges.push_back(above->gp_index);
  }
  std::reverse(located.bridges.begin(), located.bridges.end());
  return located;
}

}  // namespace

PciTree readPciTree() {
  PciTree tree;
  const Topology topology = loadPciOnly();
  if (!topology) return tree;
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_pcidev(topology.get(), device)) != nullptr;) {
    (isGpu(*device) ? tree.gpus : tree.others).push_back(locate(*device));
  }
  return tree;
}

bool isPciAddress(std::string_view text) {
  constexpr std::string_view kShape = "xxxx:xx:xx.x";
  return std::equal(text.begin(), text.end(), kShape.begin(), kShape.end(), [](unsigned char c, unsigned char shape) {
    return shape == 'x' ? std::isxdigit(c) != 0 : c == shape;
  });
}

std::string pciPath(const std::string& address) {
  std::array<char, PATH_MAX> resolved{};
  if (address.empty() || realpath(("/sys/bus/pci/devices/" + address).c_str(), resolved.data()) == nullptr) return {};
  return resolved.data();
}

}  // namespace weft::topo
