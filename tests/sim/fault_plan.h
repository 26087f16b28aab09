// Draws the faults of a scenario whose hosts are known.
#pragma once

#include "sim/scenario.h"

namespace weft::sim {

// One that ends.
Fault drawFault(Random& random, const Scenario& scenario);
// Now and then adds faults that last for ever. Either every pair of hosts keeps a sound rail, or one host has no rail
// that can deliver, and there is a peer timeout.
void addLastingFaults(Random& random, Scenario& scenario);
// Mostly where the faults may leave something behind.
void drawIdleEnding(Random& random, Scenario& scenario);
// For a layer above the transport: the provider, network and faults of that seed's scenario, on `hosts` hosts and
// without flows.
Scenario drawNetwork(Random& random, uint64_t seed, size_t hosts);

}  // namespace weft::sim
