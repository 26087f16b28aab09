#include "topo/grouping.h"

#include <algorithm>
#include <optional>

namespace weft::topo {
namespace {

// The lowest bridge that a NIC shares with a GPU, and all that meet there.
struct Neighbourhood {
  uint64_t bridge = 0;
  size_t gpus = 0;
  NicGroup nics;
};

std::optional<Neighbourhood> neighbourhoodOf(const std::string& address, const PciTree& tree) {
  const auto nic =
      std::find_if(tree.others.begin(), tree.others.end(), [&](auto& it) { return it.address == address; });
  if (nic == tree.others.end()) return std::nullopt;
  for (size_t depth = nic->bridges.size(); depth > 0; --depth) {
    const uint64_t bridge = nic->bridges[depth - 1];
    const auto gpus = std::count_if(tree.gpus.begin(), tree.gpus.end(), [&](const PciDevice& gpu) {
      return std::find(gpu.bridges.begin(), gpu.bridges.end(), bridge) != gpu.bridges.end();
    });
    if (gpus > 0) return Neighbourhood{bridge, static_cast<size_t>(gpus), {}};
  }
  return std::nullopt;
}

void shareOut(const Neighbourhood& neighbourhood, std::vector<NicGroup>& groups) {
  const size_t nics = neighbourhood.nics.size();
  const size_t shares = std::min(neighbourhood.gpus, nics);
  const size_t first = groups.size();
  groups.resize(first + shares);
  for (size_t i = 0; i < nics; ++i) groups[first + i * shares / nics].push_back(neighbourhood.nics[i]);
}

}  // namespace

std::vector<NicGroup> groupByNearestGpu(std::span<const std::string> nics, const PciTree& tree) {
  std::vector<Neighbourhood> neighbourhoods;
  NicGroup remote;
  for (size_t nic = 0; nic < nics.size(); ++nic) {
    const auto own = neighbourhoodOf(nics[nic], tree);
    if (!own) {
      remote.push_back(nic);
      continue;
    }
    auto known = std::find_if(neighbourhoods.begin(), neighbourhoods.end(),
                              [&](const Neighbourhood& it) { return it.bridge == own->bridge; });
    if (known == neighbourhoods.end()) known = neighbourhoods.insert(known, *own);
    known->nics.push_back(nic);
  }

  std::vector<NicGroup> groups;
  if (neighbourhoods.size() < 2) return groups;
  for (const Neighbourhood& neighbourhood : neighbourhoods) shareOut(neighbourhood, groups);
  if (!remote.empty()) groups.push_back(remote);
  return groups;
}

std::vector<NicGroup> groupByNearestGpu(std::span<const std::string> nics) {
  const auto onPci = std::count_if(nics.begin(), nics.end(), [](const std::string& it) { return !it.empty(); });
  return onPci < 2 ? std::vector<NicGroup>() : groupByNearestGpu(nics, readPciTree());
}

}  // namespace weft::topo
