#include "plugin/gpu_support.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/try.h"

namespace weft::plugin {
namespace {

using fabric::Flushing;
using fabric::GpuDirect;

Result<void> tryAsDmaBuf(const ofi::Provider& provider, size_t device, gpu::Driver& driver, Memory sample) {
  sample.dmaBuf = WEFT_TRY(driver.exportDmaBuf(sample));
  Result<void> tried = provider.tryGpuMemory(device, sample);
  close(sample.dmaBuf->descriptor);
  return tried;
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
  for (size_t device = 0; device < provider.devices().size(); ++device) {
    devices_.push_back(tryDevice(provider, device, settings));
  }
  if (driver_) announce(provider, settings);
}

bool GpuSupport::worksAnywhere() const {
  return std::any_of(devices_.begin(), devices_.end(), std::mem_fn(&GpuDirect::works));
}

GpuDirect GpuSupport::tryDevice(const ofi::Provider& provider, size_t device, const base::CompatSettings& settings) {
  if (!driver_) return {.obstacle = driver_.error().message};
  if (!provider.traits().takesGpuMemory) return {.obstacle = provider.gpuObstacle()};
  gpu::Driver& driver = **driver_;
  const Result<Memory> sample = driver.sample();
  if (!sample) return {.obstacle = sample.error().message};

  const Result<void> byPointer = provider.tryGpuMemory(device, *sample);
  const Result<void> byDmaBuf = settings.disableDmabuf ? failure(Status::InvalidUsage, "OFI_NCCL_DISABLE_DMABUF is set")
                                                       : tryAsDmaBuf(provider, device, driver, *sample);
  std::vector<std::string> obstacles;
  if (!byPointer) obstacles.push_back("a trial by address failed: " + byPointer.error().message);
  if (!byDmaBuf) obstacles.push_back("dma-buf cannot be used: " + byDmaBuf.error().message);
  return {&driver, byPointer.has_value(), byDmaBuf.has_value(), chooseFlushing(settings), base::join(obstacles, "; ")};
}

Flushing GpuSupport::chooseFlushing(const base::CompatSettings& settings) {
  if (settings.gdrFlushDisable) return Flushing::Never;
  return settings.cudaFlushEnable && (*driver_)->canFlush() ? Flushing::ByDriver : Flushing::ByReading;
}

void GpuSupport::announce(const ofi::Provider& provider, const base::CompatSettings& settings) const {
  const auto lacking = std::find_if_not(devices_.begin(), devices_.end(), std::mem_fn(&GpuDirect::works));
  if (lacking == devices_.end()) {
    const GpuDirect& first = devices_.front();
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
