// How many worker threads this process can afford, given the other Weft ranks on its host.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fabric/host.h"
#include "host/descriptor.h"

namespace weft::host {

using CpuMask = std::array<uint64_t, 128>;  // wider than cpu_set_t, which the largest machines outgrow

// The main thread's affinity. NCCL sometimes narrows that of the calling thread.
CpuMask processAffinity();

struct CpuBudget {
  size_t ownCpus = 1;        // in this process's affinity mask
  size_t hostCpus = 1;       // that all ranks together may use: those online, within the cgroup's quota
  size_t ranks = 1;          // on this host, this one included
  size_t ranksWithMask = 1;  // of those, the ones with this process's affinity mask
};

size_t cpuShare(const CpuBudget& budget);
size_t defaultWorkerCount(const CpuBudget& budget, uint32_t deviceSpeedMbps);

// The tightest CPU quota, rounded up, of the cgroups in `membership` (the text of /proc/self/cgroup) and those above.
std::optional<size_t> cgroupCpuQuota(std::string_view membership, const std::string& mountPoint);

// Lets the ranks of a host count each other. While it lives, it holds an abstract Unix socket that others find in
// /proc/net/unix; the socket never listens and leaves no file. Create it at init, and call measure() as late as
// possible, when the other ranks have created theirs.
class RankPresence {
 public:
  explicit RankPresence(fabric::Entropy& entropy);

  // What cannot be read counts as no limit.
  [[nodiscard]] CpuBudget measure() const;

 private:
  Descriptor socket_;
  uint64_t maskHash_ = 0;
};

}  // namespace weft::host
