// The decisions made at init, as pure functions of the environment and of what the provider can do.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/settings.h"
#include "fabric/fabric.h"
#include "fabric/host.h"
#include "host/bootstrap.h"
#include "link/setup.h"
#include "ofi/provider.h"
#include "plugin/tuning.h"

namespace weft::plugin {

// It may wait for a name server, if NCCL_COMM_ID has a name in it.
ofi::Hints providerHints(const base::Environment& environment, const base::Settings& settings);

// The settings with their "auto" values resolved. All devices share one plan.
struct Plan {
  base::Protocol protocol = base::Protocol::Rdma;
  size_t eagerBytes = 0;
  link::LowLatencyBuffers lowLatencyBuffers;
  std::optional<size_t> workers;  // per device; empty to follow this rank's share of the CPUs
  base::Packing packing = base::Packing::Off;
  fabric::Time peerTimeout{};
  host::PortRange bootstrapPorts;
  bool sharesRegistrations = true;
  size_t deviceCopies = 1;  // how many times NCCL is shown each device
  float latencyMicroseconds = 0;
  TunerPlan tuner;
  std::string ncclInputs;  // see link::Setup
};

// What the plan depends on, besides variables and the provider.
struct PlanInputs {
  fabric::GpuVendor gpuVendor = fabric::GpuVendor::None;
  bool hasDefaultTuner = false;  // libnccl-tuner.so, which NCCL prefers to ours
  bool carriesNccl = true;       // false in an aggregator, whose settings for NCCL need not match the ranks'
};

Plan makePlan(const base::Environment& environment, const base::Settings& settings, const fabric::Traits& traits,
              const PlanInputs& inputs = {});

// The CPUs for a device's workers: those of its NUMA node, unless they are too few for all the ranks that use it.
std::vector<unsigned> workerCpus(std::vector<unsigned> allowedOnNode, size_t workers, size_t ranksOnNode);

}  // namespace weft::plugin
