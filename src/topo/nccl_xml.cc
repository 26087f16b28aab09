#include "topo/nccl_xml.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "base/text.h"

namespace weft::topo {
namespace {

// Link widths are written in PCIe 3 lanes. NCCL assumes 16 of them where it cannot tell.
constexpr uint32_t kLaneMbpsToNccl = 6000;
constexpr float kLaneGigabytesToHwloc = 0.985F;
constexpr uint32_t kAssumedLanes = 16;

struct Element {
  std::string address;
  std::string attributes;
  std::vector<Element> children;

  Element& child(const std::string& childAddress) {
    const auto found =
        std::find_if(children.begin(), children.end(), [&](auto& it) { return it.address == childAddress; });
    return found != children.end() ? *found : children.emplace_back(Element{childAddress, "", {}});
  }
};

using Cpus = std::map<int, Element>;  // by NUMA node

std::string linkOf(uint32_t lanes) { return base::format(R"( link_speed="8.0 GT/s PCIe" link_width="{}")", lanes); }

// The hops that NCCL's tree has. It merges a switch's upstream and downstream bridges, and omits the root bridge.
std::vector<PciHop> hopsToNccl(const PciDevice& device) {
  std::vector<PciHop> hops;
  for (size_t hop = (device.path.size() - 1) % 2; hop < device.path.size(); hop += 2) hops.push_back(device.path[hop]);
  return hops;
}

bool isBehind(const PciDevice* device, const PciHop& hop) {
  const auto isHop = [&](const PciHop& own) { return cardOf(own.address) == cardOf(hop.address); };
  return device != nullptr && std::any_of(device->path.begin(), device->path.end(), isHop);
}

class Corrector {
 public:
  Corrector(std::span<const DeviceLocation> devices, const PciTree& tree) : devices_(devices), tree_(tree) {}

  void restoreSwitches() {
    for (const DeviceLocation& device : devices_) {
      const PciDevice* nic = tree_.find(device.nics.front());
      if (nic == nullptr || nic->path.size() > 1) continue;
      for (const PciDevice& gpu : tree_.gpus) {
        if (gpu.path.size() > 1 || gpu.places() != nic->places()) continue;
        switches_.emplace(nic->hostBridge, base::format("ffff:ff:{:02x}.0", switches_.size() + 1));
        elementOf(gpu, gpu.path.back());
        elementOf(*nic, nic->path.back());
      }
    }
  }

  void widenLinks(const DeviceLocation& device) {
    const PciDevice* first = tree_.find(device.nics.front());
    if (first == nullptr) return;
    const uint32_t needed = (device.speedMbps + kLaneMbpsToNccl - 1) / kLaneMbpsToNccl;
    for (const PciHop& hop : hopsToNccl(*first)) {
      const float lanes = hop.gigabytesPerSecond > 0 ? hop.gigabytesPerSecond / kLaneGigabytesToHwloc : kAssumedLanes;
      if (lanes + 0.5F < static_cast<float>(needed) && shouldWiden(hop, *first, device)) {
        elementOf(*first, hop).attributes = linkOf(needed);
      }
    }
  }

  [[nodiscard]] std::string xml(std::string_view cpuAttributes) const {
    if (cpus_.empty()) return "";
    std::string text = "<system version=\"1\">\n";
    const auto writeCpu = [&](int numaNode, const Element& cpu) {
      text += base::format("  <cpu numaid=\"{}\" {}>\n", numaNode, cpuAttributes);
      for (const Element& child : cpu.children) write(child, "    ", text);
      text += "  </cpu>\n";
    };
    for (const auto& [numaNode, cpu] : cpus_) writeCpu(numaNode, cpu);
    for (const int numaNode : uncorrectedNodes()) writeCpu(numaNode, {});
    return text + "</system>\n";
  }

 private:
  // The NUMA nodes that need no correction. They are listed too, so that NCCL adds no CPU itself: all CPUs then have
  // the same host hash, even if ours differs from NCCL's. See nccl_cpu.h.
  [[nodiscard]] std::set<int> uncorrectedNodes() const {
    std::set<int> nodes;
    for (const PciDevice& gpu : tree_.gpus) nodes.insert(gpu.numaNode);
    for (const DeviceLocation& device : devices_) {
      if (const PciDevice* nic = tree_.find(device.nics.front())) nodes.insert(nic->numaNode);
    }
    std::erase_if(nodes, [&](int node) { return cpus_.contains(node); });
    return nodes;
  }

  // Whether to widen the link above `hop`: true if some of the device's NICs are behind other links, unless a GPU or
  // another device shares this one.
  [[nodiscard]] bool shouldWiden(const PciHop& hop, const PciDevice& first, const DeviceLocation& own) const {
    const auto nicIsBehind = [&](const std::string& nic) { return isBehind(tree_.find(nic), hop); };
    if (std::all_of(own.nics.begin(), own.nics.end(), nicIsBehind)) return false;
    if (hop.address == first.address()) return true;
    const auto sharesIt = [&](const DeviceLocation& other) {
      return &other != &own && nicIsBehind(other.nics.front());
    };
    return std::none_of(devices_.begin(), devices_.end(), sharesIt) &&
           std::none_of(tree_.gpus.begin(), tree_.gpus.end(), [&](auto& gpu) { return isBehind(&gpu, hop); });
  }

  // The XML element for `wanted`, a hop on the device's path. Creates it and its ancestors as needed.
  Element& elementOf(const PciDevice& device, const PciHop& wanted) {
    Element* element = &cpus_[device.numaNode];
    if (const auto restored = switches_.find(device.hostBridge); restored != switches_.end()) {
      element = &element->child(restored->second);
      element->attributes = R"( class="0x060400")" + linkOf(kAssumedLanes);
    }
    for (const PciHop& hop : hopsToNccl(device)) {
      element = &element->child(hop.address);
      if (hop.address == wanted.address) break;
    }
    return *element;
  }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the PCI tree
  static void write(const Element& element, const std::string& indent, std::string& text) {
    text += base::format("{}<pci busid=\"{}\"{}{}>\n", indent, element.address, element.attributes,
                         element.children.empty() ? "/" : "");
    for (const Element& child : element.children) write(child, indent + "  ", text);
    if (!element.children.empty()) text += indent + "</pci>\n";
  }

  std::span<const DeviceLocation> devices_;
  const PciTree& tree_;
  std::map<std::string, std::string> switches_;  // the addresses made up for them, by root bus
  Cpus cpus_;
};

}  // namespace

std::string correctionsForNccl(std::span<const DeviceLocation> devices, const PciTree& tree, RootBuses rootBuses,
                               std::string_view cpuAttributes) {
  if (tree.gpus.empty()) return "";
  Corrector corrector(devices, tree);
  if (rootBuses == RootBuses::AreSwitches) corrector.restoreSwitches();
  for (const DeviceLocation& device : devices) corrector.widenLinks(device);
  return corrector.xml(cpuAttributes);
}

}  // namespace weft::topo
