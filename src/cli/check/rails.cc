#include "cli/check/rails.h"

#include <algorithm>

namespace weft::cli {
namespace {

using NicsByRank = std::map<int, std::vector<NicInfo>>;
using KeyOf = std::string (*)(const NicInfo& nic, size_t place);

// One rail per key. Empty if a NIC has no key, or two NICs of one host have the same.
std::optional<std::vector<Rail>> groupBy(const NicsByRank& nicsByRank, KeyOf keyOf) {
  std::vector<Rail> rails;
  std::map<std::string, size_t> railOfKey;
  for (const auto& [rank, nics] : nicsByRank) {
    for (size_t place = 0; place < nics.size(); ++place) {
      const std::string key = keyOf(nics[place], place);
      const auto [entry, isNew] = railOfKey.try_emplace(key, rails.size());
      if (isNew) rails.emplace_back();
      if (key.empty() || !rails[entry->second].nics.emplace(rank, nics[place]).second) return std::nullopt;
    }
  }
  return rails;
}

// The name that most NICs on the rail have, or "rail N" if no two share one.
std::string commonName(const Rail& rail, size_t place) {
  std::map<std::string, size_t> uses;
  for (const auto& [rank, nic] : rail.nics) ++uses[nic.name];
  const auto& [name, count] =
      *std::max_element(uses.begin(), uses.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  return count > 1 || rail.nics.size() == 1 ? name : "rail " + std::to_string(place);
}

}  // namespace

std::vector<Rail> findRails(const NicsByRank& nicsByRank) {
  constexpr std::array<KeyOf, 3> kKeys{
      [](const NicInfo& nic, size_t) { return nic.subnet; },
      [](const NicInfo& nic, size_t) { return nic.name; },
      [](const NicInfo&, size_t place) { return std::to_string(place); },
  };
  std::vector<Rail> fewest;
  for (const KeyOf keyOf : kKeys) {
    std::optional<std::vector<Rail>> rails = groupBy(nicsByRank, keyOf);
    if (rails && (fewest.empty() || rails->size() < fewest.size())) fewest = *std::move(rails);
  }
  for (size_t place = 0; place < fewest.size(); ++place) fewest[place].name = commonName(fewest[place], place);
  return fewest;
}

}  // namespace weft::cli
