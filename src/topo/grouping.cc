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

// The places that contain `place`, largest first and down to itself. Each meeting place but the host holds a GPU.
std::vector<std::string> placesDownTo(const std::string& place, const PciTree& tree) {
  const auto inside = std::ranges::find_if(tree.gpus, [&](const PciDevice& gpu) { return gpu.isIn(place); });
  std::vector<std::string> places = inside != tree.gpus.end() ? inside->places() : std::vector{place};
  places.erase(std::ranges::find(places, place) + 1, places.end());
  return places;
}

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
  for (const NearestPlace& nearest : nearestPlaces(places, tree)) {
    if (nearest.index == places.size()) continue;
    // The NICs under a switch stay whole for its own GPUs, since NCCL by default gives GPUDirect to no others.
    const std::string& place = places[nearest.index];
    if (nearest.shared == place || !isBridge(place)) ++neighbourhoods[nearest.index].gpus;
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

std::vector<NearestPlace> nearestPlaces(std::span<const std::string> places, const PciTree& tree) {
  std::vector<std::vector<std::string>> chains;
  for (const std::string& place : places) chains.push_back(placesDownTo(place, tree));
  std::vector<NearestPlace> nearest(tree.gpus.size(), {places.size(), std::string(kWholeHost)});
  std::vector<long> takers(places.size());
  // The GPUs that are inside their place come first, so that the others spread over what those leave.
  for (const bool insidersTurn : {true, false}) {
    for (size_t gpu = 0; gpu < tree.gpus.size() && !places.empty(); ++gpu) {
      const std::vector<std::string> own = tree.gpus[gpu].places();
      const auto merit = [&](size_t place) {
        const auto [ownEnd, chainEnd] = std::ranges::mismatch(own, chains[place]);
        return std::tuple(static_cast<size_t>(ownEnd - own.begin()), chainEnd == chains[place].end(), -takers[place]);
      };
      size_t best = 0;
      for (size_t place = 1; place < places.size(); ++place) best = merit(place) > merit(best) ? place : best;
      const size_t inCommon = std::get<0>(merit(best));
      const bool isInside = std::get<1>(merit(best));
      if (isInside != insidersTurn || (!isInside && inCommon <= 1)) continue;
      nearest[gpu] = {best, own[inCommon - 1]};
      ++takers[best];
    }
  }
  return nearest;
}

bool sharesSwitch(std::string_view gpu, std::string_view nic, const PciTree& tree) {
  const auto found = std::ranges::find(tree.gpus, gpu, &PciDevice::address);
  const long inCommon = found != tree.gpus.end() ? placesInCommon(&*found, tree.find(nic)) : 0;
  return inCommon > 0 && isBridge(found->places()[static_cast<size_t>(inCommon - 1)]);
}

}  // namespace weft::topo
