// Judges each pair of a local and a remote NIC: how it would be reached, and how good it would be.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "fabric/fabric.h"

namespace weft::link {

// The surest first.
enum class Reach : uint8_t {
  Subnet,     // or a fabric without IP
  Routed,     // by the local NIC itself, as far as is known
  LinkLocal,  // such addresses do not tell whether the two are on one link
  Detour,     // by another interface, or from an address that is a last resort
  NoRoute,
};

struct JudgedPair {
  // Lower is better. Pairs of equal rank are one tier.
  struct Rank {
    base::NicKind kind = base::NicKind::Physical;
    uint32_t slowness = 0;   // the complement of the speed
    uint8_t neighbours = 0;  // how many of the two are borrowed from another device
    bool isLinkLocal = false;

    auto operator<=>(const Rank&) const = default;
  };

  uint8_t local = 0;
  uint8_t remote = 0;
  // The physical ports that it would use, each as the bit of the first NIC on it.
  fabric::NicSet localPort = 0;
  fabric::NicSet remotePort = 0;
  Reach reach = Reach::Subnet;
  Rank rank{};
  bool joinsMembers = false;  // both ports are their devices' own
  bool hasKnownRoute = false;
};

struct JudgedPairs {
  std::vector<JudgedPair> all;  // the best rank first, and within it the surest reach
  bool onOneHost = false;
};

// Leaves out the pairs that cannot work: of two address families, or with an address that both hosts have.
JudgedPairs judgePairs(std::span<const fabric::Nic> local, std::span<const fabric::Nic> remote,
                       const fabric::Domain* routes);

}  // namespace weft::link
