#include "topo/layout.h"

#include <algorithm>

#include "topo/grouping.h"

namespace weft::topo {

std::vector<Branch> layOut(std::span<const DeviceLocation> devices, const PciTree& tree) {
  std::vector<std::string> places;
  std::vector<Branch> branches;
  for (size_t device = 0; device < devices.size(); ++device) {
    const std::string place = meetingPlace(devices[device].nics, tree);
    const int numaNode = commonNumaNode(devices[device].nics, tree);
    const auto index = static_cast<size_t>(std::find(places.begin(), places.end(), place) - places.begin());
    if (index == places.size()) {
      places.push_back(place);
      branches.push_back({place, numaNode, {}, {}});
    }
    if (branches[index].numaNode != numaNode) branches[index].numaNode = kNoNumaNode;
    branches[index].devices.push_back(device);
  }
  const std::vector<NearestPlace> nearest = nearestPlaces(places, tree);
  for (size_t gpu = 0; gpu < nearest.size(); ++gpu) {
    const auto& [index, shared] = nearest[gpu];
    if (index == branches.size()) branches.push_back({std::string(kWholeHost), kNoNumaNode, {}, {}});
    if (!tree.gpus[gpu].isIn(branches[index].place)) branches[index].place = shared;
    branches[index].gpus.push_back(tree.gpus[gpu].address());
  }
  return branches;
}

int commonNumaNode(std::span<const std::string> nics, const PciTree& tree) {
  const auto nodeOf = [&](const std::string& address) {
    const PciDevice* nic = tree.find(address);
    return nic != nullptr ? nic->numaNode : kNoNumaNode;
  };
  const int node = nics.empty() ? kNoNumaNode : nodeOf(nics.front());
  return std::all_of(nics.begin(), nics.end(), [&](auto& nic) { return nodeOf(nic) == node; }) ? node : kNoNumaNode;
}

}  // namespace weft::topo
