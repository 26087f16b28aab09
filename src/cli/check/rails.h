// Groups the hosts' NICs into rails, which are the columns of the table.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/check/wire.h"

namespace weft::cli {

struct Rail {
  std::string name;             // what most hosts call their NIC on it
  std::map<int, NicInfo> nics;  // by rank
};

// NICs belong together if they share a subnet, a name or a place in the list: whichever of these makes fewest rails.
std::vector<Rail> findRails(const std::map<int, std::vector<NicInfo>>& nicsByRank);

}  // namespace weft::cli
