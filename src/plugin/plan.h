// The decisions made at init, as pure functions of the environment and of what the provider can do.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/environment.h"
#include "base/settings.h"
#include "fabric/fabric.h"
#include "fabric/host.h"
#include "host/side_network.h"
#include "ofi/provider.h"

namespace weft::plugin {

ofi::Wishes providerWishes(const base::Environment& environment, const base::Settings& settings);

// What every device's transport is made from.
struct Plan {
  base::Protocol protocol = base::Protocol::Rdma;
  size_t eagerBytes = 0;
  size_t llBufferBytes = 0;
  std::optional<size_t> workers;  // per device; empty to follow this rank's share of the CPUs
  fabric::Time peerTimeout{};
  host::PortRange sidePorts;
  size_t leastStripeBytes = 0;
  bool sharesRegistrations = true;
  size_t deviceCopies = 1;  // how many times NCCL is shown each device
  float latencyMicroseconds = 0;
};

Plan makePlan(const base::Environment& environment, const base::Settings& settings, const fabric::Traits& traits);

// The CPUs for a device's workers: those of its NUMA node, unless they are too few for all the ranks that use it.
std::vector<unsigned> workerCpus(std::vector<unsigned> allowedOnNode, size_t workers, size_t ranksOnNode);

}  // namespace weft::plugin
