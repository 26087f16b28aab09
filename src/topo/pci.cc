#include "topo/pci.h"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <climits>
#include <cstdlib>
#include <memory>

#include "base/file.h"
#include "base/text.h"

namespace weft::topo {
namespace {

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

constexpr std::string_view kDeviceFolder = "/sys/bus/pci/devices";

Topology loadPciAndNuma() {
  hwloc_topology_t created = nullptr;
  Topology topology(hwloc_topology_init(&created) == 0 ? created : nullptr, hwloc_topology_destroy);
  if (!topology) return topology;
  hwloc_topology_set_all_types_filter(created, HWLOC_TYPE_FILTER_KEEP_NONE);
  // A host bridge is the child of a package or a group, from which it gets its NUMA node.
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(created, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // All ranks of a host must find the same devices, whichever CPUs their cgroups leave them.
  hwloc_topology_set_flags(created, HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM);
#if HWLOC_API_VERSION >= 0x20100
  // This back end would move the calling thread to every CPU in turn.
  hwloc_topology_set_components(created, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
  if (hwloc_topology_load(created) != 0) topology.reset();
  return topology;
}

// The class alone would also match a server's management console. Older consoles are ATI's Rage XL and ES1000, which
// have AMD's vendor id, and device ids in a range that ATI left long before any GPU could compute.
bool isGpu(const hwloc_obj& device) {
  constexpr unsigned kNvidia = 0x10de;
  constexpr unsigned kAmd = 0x1002;
  constexpr unsigned kDisplayClass = 0x03;
  constexpr unsigned kAcceleratorClass = 0x12;
  const auto& pci = device.attr->pcidev;
  const unsigned baseClass = pci.class_id >> 8U;
  const bool isOldAti = pci.device_id >= 0x4000 && pci.device_id < 0x6000;
  return (pci.vendor_id == kNvidia || (pci.vendor_id == kAmd && !isOldAti)) &&
         (baseClass == kDisplayClass || baseClass == kAcceleratorClass);
}

PciHop hopOf(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& pci) {
  return {base::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func), pci.linkspeed};
}

// Prefers sysfs, as NCCL does. hwloc's answer differs where the firmware gives no node or a node has no CPUs.
int numaNodeOf(hwloc_topology_t topology, hwloc_obj_t device, const std::string& address) {
  if (hwloc_topology_is_thissystem(topology) != 0) {
    const std::string text = base::readFile(base::format("{}/{}/numa_node", kDeviceFolder, address));
    if (!text.empty()) return static_cast<int>(std::strtol(text.c_str(), nullptr, 10));
  }
  const hwloc_const_nodeset_t nodes = hwloc_get_non_io_ancestor_obj(topology, device)->nodeset;
  return hwloc_bitmap_weight(nodes) == 1 ? hwloc_bitmap_first(nodes) : kNoNumaNode;
}

PciDevice locate(hwloc_topology_t topology, hwloc_obj_t device) {
  PciDevice located;
  located.path.push_back(hopOf(device->attr->pcidev));
  located.numaNode = numaNodeOf(topology, device, located.address());
  for (const hwloc_obj* above = device->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent) {
    if (above->attr->bridge.upstream_type != HWLOC_OBJ_BRIDGE_PCI) break;
    located.path.push_back(hopOf(above->attr->bridge.upstream.pci));
  }
  std::reverse(located.path.begin(), located.path.end());
  const std::string& top = located.path.front().address;
  located.hostBridge = top.substr(0, top.rfind(':'));
  return located;
}

std::vector<unsigned> cpusIn(hwloc_const_cpuset_t set) {
  std::vector<unsigned> cpus;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(set, cpu)) >= 0;) cpus.push_back(static_cast<unsigned>(cpu));
  return cpus;
}

}  // namespace

std::vector<std::string> PciDevice::places() const {
  std::vector<std::string> all{std::string(kWholeHost)};
  if (numaNode != kNoNumaNode) all.push_back(base::format("NUMA node {}", numaNode));
  // A virtual machine may put the devices of several NUMA nodes on one bus.
  all.push_back(numaNode == kNoNumaNode ? "bus " + hostBridge : base::format("bus {} of {}", hostBridge, all.back()));
  for (size_t hop = 0; hop + 1 < path.size(); ++hop) all.push_back("bridge " + path[hop].address);
  return all;
}

bool PciDevice::isIn(std::string_view place) const {
  const std::vector<std::string> all = places();
  return std::find(all.begin(), all.end(), place) != all.end();
}

const PciDevice* PciTree::find(std::string_view address) const {
  const auto found = std::find_if(others.begin(), others.end(), [&](auto& it) { return it.address() == address; });
  return found == others.end() ? nullptr : &*found;
}

PciTree readPciTree() {
  PciTree tree;
  const Topology owner = loadPciAndNuma();
  hwloc_topology_t topology = owner.get();
  if (topology == nullptr) return tree;
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_pcidev(topology, device)) != nullptr;) {
    (isGpu(*device) ? tree.gpus : tree.others).push_back(locate(topology, device));
  }
  for (hwloc_obj_t node = nullptr;
       (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node)) != nullptr;) {
    tree.cpusByNumaNode[static_cast<int>(node->os_index)] = cpusIn(node->cpuset);
  }
  return tree;
}

bool isPciAddress(std::string_view text) {
  constexpr std::string_view kShape = "xxxx:xx:xx.x";
  return std::equal(text.begin(), text.end(), kShape.begin(), kShape.end(), [](unsigned char c, unsigned char shape) {
    return shape == 'x' ? std::isxdigit(c) != 0 : c == shape;
  });
}

std::string_view cardOf(std::string_view address) { return address.substr(0, address.find('.')); }

std::string pciPath(const std::string& address) {
  std::array<char, PATH_MAX> resolved{};
  const std::string link = base::format("{}/{}", kDeviceFolder, address);
  return address.empty() || realpath(link.c_str(), resolved.data()) == nullptr ? "" : resolved.data();
}

}  // namespace weft::topo
