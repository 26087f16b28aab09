// What each interface is, judged by its type of device and by what it is stacked on.
#pragma once

#include <vector>

#include "topo/interfaces.h"

namespace weft::topo {

// Fills in `kind` and `port`, and `isMember` for the ports of bridges. A bridge takes the speed of its uplink.
void classify(std::vector<NetInterface>& interfaces);

}  // namespace weft::topo
