#include "plugin/gpu_trials.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/quiet_log.h"
#include "base/text.h"
#include "host/descriptor.h"
#include "topo/grouping.h"

namespace weft::plugin {

void NicTrials::keepWorse(const NicTrials& other) {
  if (other.byPointer.outcome > byPointer.outcome) byPointer = other.byPointer;
  if (other.byDmaBuf.outcome > byDmaBuf.outcome) byDmaBuf = other.byDmaBuf;
}

std::string NicTrials::describeFailures() const {
  std::vector<std::string> failures;
  if (!byPointer.passed()) failures.push_back("a trial by address failed " + byPointer.why);
  if (!byDmaBuf.passed()) failures.push_back("dma-buf cannot be used " + byDmaBuf.why);
  return base::join(failures, "; ");
}

const NicTrials& GpuTrials::of(size_t device, size_t nic) {
  const ofi::DeviceInfo& info = provider_.devices()[device];
  const std::string& name = (nic < info.nics.size() ? info.nics[nic] : info.standbys[nic - info.nics.size()]).name;
  const auto [entry, isNew] = known_.try_emplace({name, mappingFor(device)});
  if (isNew) entry->second = run(device, nic, name);
  return entry->second;
}

// As NCCL will choose it. On Grace, a NIC under the GPU's own switch goes over PCI, and any other through the CPU.
gpu::Mapping GpuTrials::mappingFor(size_t device) const {
  const std::string& nic = provider_.locations()[device].nics.front();
  return topo::sharesSwitch(driver_.pciAddressIfCoherent(), nic, provider_.pciTree()) ? gpu::Mapping::OverPci
                                                                                      : gpu::Mapping::Default;
}

NicTrials GpuTrials::run(size_t device, size_t nic, const std::string& name) {
  using Outcome = ofi::GpuTrial::Outcome;
  constexpr std::chrono::milliseconds kShortestTimeout{500};
  constexpr std::chrono::milliseconds kTimeoutOutOfReach{100};
  const Result<DmaBuf> dmaBuf = disableDmaBuf_ ? failure(Status::InvalidUsage, "OFI_NCCL_DISABLE_DMABUF is set")
                                               : driver_.exportDmaBuf(sample_, mappingFor(device));
  const auto closesIt = host::Descriptor::open([&] { return dmaBuf ? dmaBuf->descriptor : -1; });
  std::vector samples{sample_};
  if (dmaBuf) samples.emplace_back(sample_).dmaBuf = *dmaBuf;

  const base::QuietLog quiet;
  const int node = numaNodeOf(name);
  std::vector<ofi::GpuTrial> trials =
      provider_.tryGpuMemory(device, nic, samples, nodesOutOfReach_.contains(node) ? kTimeoutOutOfReach : timeout_);
  if (!dmaBuf) trials.push_back({Outcome::Refused, dmaBuf.error().message});
  const bool isOutOfReach = std::ranges::none_of(trials, &ofi::GpuTrial::passed) &&
                            std::ranges::any_of(trials, &ofi::GpuTrial::isAlarming) && isFarFromGpu(node) &&
                            movesHostMemory(device, nic);
  if (isOutOfReach) nodesOutOfReach_.insert(node);
  for (ofi::GpuTrial& trial : trials) {
    if (trial.outcome == Outcome::Silent && !isOutOfReach) timeout_ = std::max(timeout_ / 2, kShortestTimeout);
    trial.why = base::format("on {}: {}", name, trial.why);
  }
  return {trials[0], trials[1], isOutOfReach};
}

int GpuTrials::numaNodeOf(const std::string& nic) const {
  for (size_t device = 0; device < provider_.devices().size(); ++device) {
    const std::vector<fabric::Nic>& members = provider_.devices()[device].nics;
    const auto index = static_cast<size_t>(std::ranges::find(members, nic, &fabric::Nic::name) - members.begin());
    if (index == members.size()) continue;
    return topo::commonNumaNode(std::span(provider_.locations()[device].nics).subspan(index, 1), provider_.pciTree());
  }
  return topo::kNoNumaNode;
}

bool GpuTrials::isFarFromGpu(int numaNode) const {
  if (numaNode == topo::kNoNumaNode) return false;
  const std::vector<topo::PciDevice>& gpus = provider_.pciTree().gpus;
  const auto gpu = std::ranges::find(gpus, driver_.pciAddress(), &topo::PciDevice::address);
  return gpu != gpus.end() && gpu->numaNode != topo::kNoNumaNode && gpu->numaNode != numaNode;
}

// A NIC that fails this too, as when its link is down, fails for the ranks beside it as well.
bool GpuTrials::movesHostMemory(size_t device, size_t nic) const {
  struct alignas(4096) Pages {
    std::array<std::byte, 8192> bytes;
  };
  const auto pages = std::make_unique<Pages>();
  const Memory sample{pages->bytes.data(), pages->bytes.size()};
  return provider_.tryGpuMemory(device, nic, {&sample, 1}, timeout_).front().passed();
}

}  // namespace weft::plugin
