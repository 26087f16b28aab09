// Which addresses a host offers to its peers: a pure function of what exists and what the user asked for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/nic_kind.h"
#include "topo/allowed.h"
#include "topo/interfaces.h"
#include "weft/status.h"

namespace weft::topo {

struct ChosenInterface {
  std::string name;
  InterfaceAddress address;
  uint32_t speedMbps = kAssumedSpeedMbps;
  std::string pciAddress;
  base::NicKind kind = base::NicKind::Physical;
  uint8_t port = 0;  // from 1; the addresses of one physical port have the same
  bool standby = false;
};

// First one address for each port that the user named, or else for each of the fastest ports of the best kind. Then, as
// standbys and best first, the other addresses that may lead to some peer. Never an empty list: the error says what was
// asked for, what exists and what to change.
Result<std::vector<ChosenInterface>> chooseInterfaces(const std::vector<NetInterface>& interfaces,
                                                      const NicHints& hints);

}  // namespace weft::topo
