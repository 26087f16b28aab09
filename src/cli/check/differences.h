// Finds the hosts whose versions or settings are not those of most others.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/check/wire.h"

namespace weft::cli {

struct Difference {
  int rank = 0;
  Fact own;
  std::string usual;
  int usualRank = 0;  // the first host that has it
};

// Of values that are equally common, the lowest rank's is the usual one.
std::vector<Difference> findDifferences(const std::map<int, std::vector<Fact>>& factsByRank);

}  // namespace weft::cli
