#include "plugin/gpu_support.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/log.h"
#include "base/try.h"
#include "plugin/gpu_trials.h"

namespace weft::plugin {
namespace {

using fabric::Flushing;
using fabric::GpuDirect;

// What the trials of one device's NICs come to.
struct DeviceVerdict {
  GpuDirect direct;
  ofi::Standbys standbys = ofi::Standbys::With;
  std::string warning{};  // for a device that has GPUDirect in spite of a fault
  bool isOutOfReach = false;
};

DeviceVerdict judge(const ofi::DeviceInfo& device, const std::function<NicTrials(size_t nic)>& trialsOf) {
  NicTrials members;
  for (size_t nic = 0; nic < device.nics.size() && (members.byPointer.passed() || members.byDmaBuf.passed()); ++nic) {
    members.keepWorse(trialsOf(nic));
  }
  const bool byPointer = members.byPointer.passed();
  const bool byDmaBuf = members.byDmaBuf.passed();
  DeviceVerdict verdict{{.byPointer = byPointer, .byDmaBuf = byDmaBuf, .obstacle = members.describeFailures()}};
  if (!verdict.direct.works()) {
    size_t nic = 0;
    while (nic < device.nics.size() && trialsOf(nic).isOutOfReach) ++nic;
    verdict.isOutOfReach = nic == device.nics.size();
    return verdict;
  }
  if (members.byPointer.isAlarming() || members.byDmaBuf.isAlarming()) {
    verdict.warning = base::format("registers GPU memory only {}, since {}", byPointer ? "by address" : "as dma-buf",
                                   verdict.direct.obstacle);
  }
  for (size_t standby = 0; standby < device.standbys.size(); ++standby) {
    NicTrials trials = trialsOf(device.nics.size() + standby);
    if (!byPointer) trials.byPointer = {};
    if (!byDmaBuf) trials.byDmaBuf = {};
    if (trials.byPointer.passed() && trials.byDmaBuf.passed()) continue;
    verdict.standbys = ofi::Standbys::Without;
    if (trials.isOutOfReach) break;
    verdict.warning += base::format("{}goes without standbys, since {}", verdict.warning.empty() ? "" : ". It ",
                                    trials.describeFailures());
    break;
  }
  return verdict;
}

// The GPUs of a device that cannot reach one of them. A process with several may have others beside the device.
class GpusButOne final : public fabric::Gpus {
 public:
  GpusButOne(fabric::Gpus& all, int unreachable, std::string why)
      : all_(all), unreachable_(unreachable), why_(std::move(why)) {}

  Result<int> locate(const std::byte* data) override {
    const int gpu = WEFT_TRY(all_.locate(data));
    if (gpu != unreachable_) return gpu;
    return fail(Status::InvalidUsage,
                "cannot register memory of GPU {} with a device on another NUMA node, since {}. Unset "
                "NCCL_NET_GDR_LEVEL, or set it to PHB or less",
                gpu, why_);
  }
  [[nodiscard]] bool canFlush() override { return all_.canFlush(); }
  Result<void> flushWrites() override { return all_.flushWrites(); }

 private:
  fabric::Gpus& all_;
  int unreachable_;
  std::string why_;
};

// NCCL merges what the ranks of a host say about a device, and takes it for two devices if they differ. So a device
// that is only too far from our GPU advertises what the ranks beside it will find: the kinds that it has accepted, and
// that are proved on another device. NCCL does not pair it with our GPU unless it is told to.
void vouchForFarDevice(GpuDirect& far, const NicTrials& trials, std::span<const GpuDirect> all) {
  const auto isProved = [&](bool GpuDirect::*kind) {
    return std::ranges::any_of(all, [&](const GpuDirect& other) { return other.*kind; });
  };
  far.byPointer = trials.byPointer.isAlarming() && isProved(&GpuDirect::byPointer);
  far.byDmaBuf = trials.byDmaBuf.isAlarming() && isProved(&GpuDirect::byDmaBuf);
}

std::string describeWays(const GpuDirect& direct) {
  if (direct.byPointer && direct.byDmaBuf) return "by address and as dma-buf";
  return base::format("only {} ({})", direct.byPointer ? "by address" : "as dma-buf", direct.obstacle);
}

const char* describeFlushing(Flushing flushing, const base::CompatSettings& settings) {
  if (flushing == Flushing::Never) return "never, as OFI_NCCL_GDR_FLUSH_DISABLE asks";
  if (flushing == Flushing::ByDriver) return "by CUDA";
  return settings.cudaFlushEnable ? "by reads, since this GPU lacks the flush that OFI_NCCL_CUDA_FLUSH_ENABLE asks for"
                                  : "by reads";
}

}  // namespace

void GpuSupport::tryOut(const ofi::Provider& provider, const base::CompatSettings& settings) {
  const std::span<const ofi::DeviceInfo> all = provider.devices();
  standbys_.assign(all.size(), ofi::Standbys::With);
  if (!driver_) return devices_.assign(all.size(), {.obstacle = driver_.error().message});
  const Result<Memory> sample =
      provider.traits().takesGpuMemory ? (*driver_)->sample() : failure(Status::SystemError, provider.gpuObstacle());
  if (!sample) {
    devices_.assign(all.size(), {.obstacle = sample.error().message});
    return announce(provider, settings);
  }

  GpuTrials trials(provider, **driver_, *sample, settings.disableDmabuf);
  std::vector<size_t> outOfReach;
  for (size_t device = 0; device < all.size(); ++device) {
    DeviceVerdict verdict = judge(all[device], [&](size_t nic) { return trials.of(device, nic); });
    verdict.direct.gpus = driver_->get();
    verdict.direct.flushing = chooseFlushing(settings);
    devices_.push_back(std::move(verdict.direct));
    standbys_[device] = verdict.standbys;
    if (!verdict.warning.empty()) base::warn("device {} ({}) {}", device, all[device].name, verdict.warning);
    if (verdict.isOutOfReach) outOfReach.push_back(device);
  }
  for (const size_t device : outOfReach) {
    vouchForFarDevice(devices_[device], trials.of(device, 0), devices_);
    if (!devices_[device].works()) continue;
    farGpus_.push_back(std::make_unique<GpusButOne>(**driver_, sample->gpu, devices_[device].obstacle));
    devices_[device].gpus = farGpus_.back().get();
    standbys_[device] = ofi::Standbys::Without;  // they have had no trial
    base::info("device {} ({}) is on another NUMA node than GPU {}, and cannot reach it", device, all[device].name,
               sample->gpu);
  }
  announce(provider, settings);
}

bool GpuSupport::worksAnywhere() const {
  return std::any_of(devices_.begin(), devices_.end(), std::mem_fn(&GpuDirect::works));
}

Flushing GpuSupport::chooseFlushing(const base::CompatSettings& settings) {
  if (settings.gdrFlushDisable) return Flushing::Never;
  return settings.cudaFlushEnable && (*driver_)->canFlush() ? Flushing::ByDriver : Flushing::ByReading;
}

void GpuSupport::announce(const ofi::Provider& provider, const base::CompatSettings& settings) const {
  const auto lacking = std::find_if_not(devices_.begin(), devices_.end(), std::mem_fn(&GpuDirect::works));
  if (lacking == devices_.end()) {
    const GpuDirect& first = *std::ranges::find(devices_, driver_->get(), &GpuDirect::gpus);
    return base::info("GPUDirect is on: {} memory is registered {}, and flushed {}",
                      vendor() == fabric::GpuVendor::Amd ? "ROCm" : "CUDA", describeWays(first),
                      describeFlushing(first.flushing, settings));
  }
  std::vector<std::string> names;
  for (size_t device = 0; device < devices_.size(); ++device) {
    if (!devices_[device].works()) names.push_back(provider.devices()[device].name);
  }
  // Not a warning on tcp, which never has GPUDirect.
  base::writeLog(provider.traits().cpuCopies ? base::LogLevel::Info : base::LogLevel::Warn,
                 base::format("GPUDirect is off{}, so NCCL will stage its data through host memory: {}",
                              names.size() < devices_.size() ? " for " + base::join(names) : "", lacking->obstacle));
}

}  // namespace weft::plugin
