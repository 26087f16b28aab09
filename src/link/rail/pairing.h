// Which local NIC talks to which remote one.
//
// A NIC pairs within its own subnet if the peer is there too. Linux would deliver to another subnet as well, but
// through another NIC, and that is no rail of its own. NICs left over on both sides may be routed to each other;
// only trying tells, so paths that do not answer take turns at the remote NICs that are still free.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/ip_address.h"
#include "fabric/fabric.h"

namespace weft::link {

struct Path {
  uint8_t local = 0;
  uint8_t remote = 0;
  uint8_t candidates = 0;  // a bit for each remote NIC that this path may aim at
  bool proven = false;     // it has answered, and keeps its aim for good
};

// At most kMaxRails paths. Every NIC that has a possible partner is on one, as far as that limit allows.
std::vector<Path> planPaths(std::span<const fabric::Nic> local, std::span<const base::IpAddress> remote);

// Aims the unproven paths for the given turn. Successive turns try every free candidate.
void aimPaths(std::span<Path> paths, size_t turn);

// Aims an unproven path along a way that is known to work. Returns it, unless none can go there or one already does.
std::optional<size_t> aimAlong(std::span<Path> paths, uint8_t local, uint8_t remote);

}  // namespace weft::link
