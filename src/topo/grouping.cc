#include "topo/grouping.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace weft::topo {
namespace {

// The NICs that have the same meetingPlace.
struct Neighbourhood {
  NicGroup nics;
  size_t gpus = 0;  // how many GPUs have no nearer NIC than these
};

std::vector<Neighbourhood> neighbourhoodsOf(std::span<const std::string> nics, NicGroup onPci, const PciTree& tree) {
  std::stable_sort(onPci.begin(), onPci.end(), [&](size_t a, size_t b) { return nics[a] < nics[b]; });
  std::vector<std::string> places;
  std::vector<Neighbourhood> neighbourhoods;
  for (const size_t nic : onPci) {
    const std::string place = meetingPlace(nics.subspan(nic, 1), tree);
    const auto index = static_cast<size_t>(std::find(places.begin(), places.end(), place) - places.begin());
    if (index == places.size()) {
      places.push_back(place);
      neighbourhoods.emplace_back();
    }
    neighbourhoods[index].nics.push_back(nic);
  }
  for (const PciDevice& gpu : tree.gpus) {
    if (const size_t index = nearestPlace(gpu, places); index < places.size()) ++neighbourhoods[index].gpus;
  }
  return neighbourhoods;
}

void shareOut(const NicGroup& nics, size_t takers, std::vector<NicGroup>& groups) {
  const size_t shares = std::min(takers, nics.size());
  const size_t first = groups.size();
  groups.resize(first + shares);
  for (size_t i = 0; i < nics.size(); ++i) groups[first + i * shares / nics.size()].push_back(nics[i]);
}

long placesInCommon(const PciDevice* a, const PciDevice* b) {
  if (a == nullptr || b == nullptr) return 0;
  const std::vector<std::string> places = a->places();
  return std::ranges::mismatch(places, b->places()).in1 - places.begin();
}

long nearnessToGpu(const PciDevice* nic, const PciTree& tree) {
  long nearest = 0;
  for (const PciDevice& gpu : tree.gpus) nearest = std::max(nearest, placesInCommon(nic, &gpu));
  return nearest;
}

}  // namespace

NicGroup neighboursOf(std::span<const size_t> device, std::span<const std::string> nics, const PciTree& tree) {
  NicGroup byAddress(nics.size());
  std::iota(byAddress.begin(), byAddress.end(), size_t{0});
  std::ranges::stable_sort(byAddress, {}, [&](size_t nic) { return std::string_view(nics[nic]); });
  const PciDevice* own = tree.find(nics[device.front()]);
  const long ownNearness = nearnessToGpu(own, tree);
  const auto servesGpus = [&](size_t nic) { return nearnessToGpu(tree.find(nics[nic]), tree) >= ownNearness; };
  const auto firstOther = std::stable_partition(byAddress.begin(), byAddress.end(), servesGpus);
  const auto ownPlace = std::ranges::find(byAddress, device.front()) - byAddress.begin();

  std::vector<std::tuple<bool, long, long, size_t>> ranked;
  for (auto nic = byAddress.begin(); nic != byAddress.end(); ++nic) {
    if (std::ranges::find(device, *nic) != device.end()) continue;
    const long place = nic - byAddress.begin();
    ranked.emplace_back(nic >= firstOther, -placesInCommon(own, tree.find(nics[*nic])), place ^ ownPlace, *nic);
  }
  std::ranges::sort(ranked);
  NicGroup neighbours;
  for (const auto& entry : ranked) neighbours.push_back(std::get<3>(entry));
  return neighbours;
}

std::vector<NicGroup> groupByNearestGpu(std::span<const std::string> nics, const PciTree& tree, DataPath dataPath) {
  NicGroup all(nics.size());
  std::iota(all.begin(), all.end(), size_t{0});
  NicGroup onPci;
  NicGroup elsewhere;
  for (const size_t nic : all) (tree.find(nics[nic]) != nullptr ? onPci : elsewhere).push_back(nic);

  std::vector<Neighbourhood> neighbourhoods = neighbourhoodsOf(nics, onPci, tree);
  const auto firstSpare = std::stable_partition(neighbourhoods.begin(), neighbourhoods.end(),
                                                [](const Neighbourhood& it) { return it.gpus > 0; });
  if (firstSpare - neighbourhoods.begin() < (dataPath == DataPath::ThroughCpu ? 2 : 1)) return {all};

  std::vector<NicGroup> groups;
  for (const Neighbourhood& neighbourhood : neighbourhoods) {
    // NICs that no GPU needs, such as those for storage, stay apart: NCCL prefers a faster device to a nearer one.
    shareOut(neighbourhood.nics, neighbourhood.gpus > 0 ? neighbourhood.gpus : neighbourhood.nics.size(), groups);
  }
  if (!elsewhere.empty()) groups.push_back(elsewhere);
  return groups;
}

std::string meetingPlace(std::span<const std::string> nics, const PciTree& tree) {
  const PciDevice* first = nics.empty() ? nullptr : tree.find(nics.front());
  std::vector<std::string> places =
      first != nullptr ? first->places() : std::vector<std::string>{std::string(kWholeHost)};
  const auto holdsNic = [&](const std::string& address) {
    const PciDevice* nic = tree.find(address);
    return nic != nullptr && nic->isIn(places.back());
  };
  const auto holdsGpu = [&](const PciDevice& gpu) { return gpu.isIn(places.back()); };
  for (; places.size() > 1; places.pop_back()) {
    if (std::all_of(nics.begin(), nics.end(), holdsNic) && std::any_of(tree.gpus.begin(), tree.gpus.end(), holdsGpu)) {
      break;
    }
  }
  return places.back();
}

size_t nearestPlace(const PciDevice& gpu, std::span<const std::string> places) {
  const std::vector<std::string> own = gpu.places();
  const auto smallest = std::find_first_of(own.rbegin(), own.rend(), places.begin(), places.end());
  if (smallest == own.rend()) return places.size();
  return static_cast<size_t>(std::find(places.begin(), places.end(), *smallest) - places.begin());
}

}  // namespace weft::topo
