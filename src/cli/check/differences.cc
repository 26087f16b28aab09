#include "cli/check/differences.h"

#include <algorithm>

namespace weft::cli {

std::vector<Difference> findDifferences(const std::map<int, std::vector<Fact>>& factsByRank) {
  std::map<std::string, std::map<std::string, std::vector<int>>> ranksByNameAndValue;
  for (const auto& [rank, facts] : factsByRank) {
    for (const Fact& fact : facts) ranksByNameAndValue[fact.name][fact.value].push_back(rank);
  }
  const auto popularity = [](const auto& entry) { return std::pair(entry.second.size(), -entry.second.front()); };
  std::vector<Difference> differences;
  for (const auto& [rank, facts] : factsByRank) {
    for (const Fact& fact : facts) {
      const auto& [usual, ranks] = *std::ranges::max_element(ranksByNameAndValue[fact.name], {}, popularity);
      if (fact.value != usual) differences.push_back({rank, fact, usual, ranks.front()});
    }
  }
  return differences;
}

}  // namespace weft::cli
