#include "ofi/standbys.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "topo/grouping.h"

namespace weft::ofi {
namespace {

using fabric::NicRole;

// A NIC of another type or speed is likely to be on another network, such as that for storage.
topo::NicGroup rankNeighbours(const ProviderInfo& host, std::span<const size_t> members, const topo::PciTree& tree) {
  std::vector<std::string> addresses;
  for (const NicInfo& nicInfo : host.nics) {
    if (nicInfo.isMember()) addresses.push_back(nicInfo.pciAddress);
  }
  const NicInfo& own = host.nics[members.front()];
  topo::NicGroup neighbours = topo::neighboursOf(members, addresses, tree);
  std::ranges::stable_sort(neighbours, {}, [&](size_t nic) {
    const NicInfo& other = host.nics[nic];
    return std::tuple(other.linkLayer != own.linkLayer, other.nic.speedMbps != own.nic.speedMbps);
  });
  return neighbours;
}

size_t roomForStandbys(const ProviderInfo& host, size_t members) {
  if (!host.quirks.kernelSockets) return members == 1 ? 1 : 0;
  if (host.traits.cheapEndpoints && !host.traits.providerPicksKeys) return fabric::kMaxNics - members;
  // A grant has room for the keys of kMaxMembers NICs.
  return std::min<size_t>(2, fabric::kMaxMembers - members);
}

}  // namespace

std::vector<NicInfo> withStandbys(const ProviderInfo& host, std::span<const size_t> members,
                                  const topo::PciTree& tree) {
  std::vector<NicInfo> nics;
  for (const size_t nic : members) nics.push_back(host.nics[nic]);
  const size_t room = roomForStandbys(host, members.size());

  // Neighbours may take half of the room before spare NICs get theirs.
  const topo::NicGroup neighbours = rankNeighbours(host, members, tree);
  const auto spares = static_cast<size_t>(std::ranges::count(host.nics, false, &NicInfo::isMember));
  const size_t neighbourRoom = room - std::min(spares, room / 2);
  for (const size_t nic : std::span(neighbours).first(std::min(neighbours.size(), neighbourRoom))) {
    nics.emplace_back(host.nics[nic]).nic.role = NicRole::Neighbour;
  }
  // Of the spares, further ports come before further addresses, and those only of ports that are offered.
  for (const bool isFirstOnPort : {true, false}) {
    for (const NicInfo& spare : host.nics) {
      const auto onPort = [&](const NicInfo& other) { return other.nic.port == spare.nic.port; };
      const bool isFirst = &*std::ranges::find_if(host.nics, onPort) == &spare;
      const bool fits = !spare.isMember() && nics.size() < members.size() + room && isFirst == isFirstOnPort;
      if (fits && (isFirst || std::ranges::any_of(nics, onPort))) nics.push_back(spare);
    }
  }
  return nics;
}

std::vector<fabric::Nic> orderForBootstrap(std::span<const fabric::Nic> interfaces) {
  std::vector<std::tuple<size_t, NicRole, size_t>> turns;
  std::array<size_t, 3> seen{};
  for (const fabric::Nic& nic : interfaces) {
    turns.emplace_back(seen.at(static_cast<size_t>(nic.role))++, nic.role, turns.size());
  }
  std::ranges::sort(turns);
  turns.resize(std::min(turns.size(), fabric::kMaxNics));
  std::vector<fabric::Nic> ordered;
  ordered.reserve(turns.size());
  for (const auto& turn : turns) ordered.push_back(interfaces[std::get<2>(turn)]);
  return ordered;
}

}  // namespace weft::ofi
