// Tries both kinds of registration of GPU memory on the NICs, each NIC once.
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "gpu/driver.h"
#include "ofi/provider.h"

namespace weft::plugin {

struct NicTrials {
  ofi::GpuTrial byPointer;
  ofi::GpuTrial byDmaBuf;
  // Both have failed, but the NIC is on another NUMA node than the GPU, and moves host memory.
  bool isOutOfReach = false;

  // Makes this the result for both NICs together.
  void keepWorse(const NicTrials& other);
  // Worded to follow "since". Empty if both have passed.
  [[nodiscard]] std::string describeFailures() const;
};

class GpuTrials {
 public:
  GpuTrials(const ofi::Provider& provider, gpu::Driver& driver, const Memory& sample, bool disableDmaBuf)
      : provider_(provider), driver_(driver), sample_(sample), disableDmaBuf_(disableDmaBuf) {}

  // `nic` counts the device's members, and then its standbys.
  const NicTrials& of(size_t device, size_t nic);

 private:
  [[nodiscard]] gpu::Mapping mappingFor(size_t device) const;
  NicTrials run(size_t device, size_t nic, const std::string& name);
  [[nodiscard]] int numaNodeOf(const std::string& nic) const;
  [[nodiscard]] bool isFarFromGpu(int numaNode) const;
  [[nodiscard]] bool movesHostMemory(size_t device, size_t nic) const;

  const ofi::Provider& provider_;
  gpu::Driver& driver_;
  Memory sample_;
  bool disableDmaBuf_;
  // Long enough for a busy subnet manager. It halves with each silence, or 32 silent NICs would take minutes.
  std::chrono::milliseconds timeout_{5000};
  std::set<int> nodesOutOfReach_;
  std::map<std::pair<std::string, gpu::Mapping>, NicTrials> known_;  // by the NIC's name
};

}  // namespace weft::plugin
