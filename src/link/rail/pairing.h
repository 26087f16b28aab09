// Which local NIC talks to which remote one, and which of those paths are the best.
//
// A NIC pairs within its own subnet if the peer is there too. NICs left over on both sides may be routed to each
// other, or be joined by link-local addresses; only trying tells (see PathSearch). Linux would deliver to many other
// addresses as well, but through another NIC, and that is no rail of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fabric/fabric.h"

namespace weft::link {

// The two NICs of a rail, by their indexes.
struct Path {
  uint8_t local = 0;
  uint8_t remote = 0;
  fabric::NicSet candidates = 0;  // the NICs that `remote` may be
  bool proven = false;            // it has answered, so `remote` never changes again
  uint8_t tier = 0;               // the working rails of the lowest tier carry the traffic, and the others stand by
  bool expected = true;           // it should work, so its silence at first contact is worth a wait and a warning
};

// At most kMaxRails paths, in the order of their tiers: all of the best tier that is more than a link-local guess, the
// guesses that would be better still, and a few standbys. Without `routes`, no route is known.
std::vector<Path> planPaths(std::span<const fabric::Nic> local, std::span<const fabric::Nic> remote,
                            const fabric::Domain* routes = nullptr);

// Sets `remote` of the unproven paths. Successive turns try every candidate that no proven path has.
void aimPaths(std::span<Path> paths, size_t turn);

// Makes an unproven path join these two NICs, and returns it. Does nothing if none can, or one already does.
std::optional<size_t> aimAlong(std::span<Path> paths, uint8_t local, uint8_t remote);

}  // namespace weft::link
