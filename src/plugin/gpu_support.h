// Decides whether each device can do GPUDirect. NCCL fails the job if it cannot register a kind of memory that the
// device advertised, so a device advertises only what a trial registration has proved.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/settings.h"
#include "fabric/gpus.h"
#include "gpu/driver.h"
#include "ofi/provider.h"

namespace weft::plugin {

class GpuSupport {
 public:
  // Looks for the GPU of the calling thread.
  GpuSupport() : driver_(gpu::findDriver()) {}

  [[nodiscard]] fabric::GpuVendor vendor() const { return driver_ ? (*driver_)->vendor() : fabric::GpuVendor::None; }

  // Makes the trials, on a provider that was chosen for vendor(). If the process uses a GPU, logs the outcome.
  void tryOut(const ofi::Provider& provider, const base::CompatSettings& settings);
  [[nodiscard]] const fabric::GpuDirect& of(size_t device) const { return devices_[device]; }
  [[nodiscard]] bool worksAnywhere() const;

 private:
  fabric::GpuDirect tryDevice(const ofi::Provider& provider, size_t device, const base::CompatSettings& settings);
  fabric::Flushing chooseFlushing(const base::CompatSettings& settings);
  void announce(const ofi::Provider& provider, const base::CompatSettings& settings) const;

  Result<std::unique_ptr<gpu::Driver>> driver_;
  std::vector<fabric::GpuDirect> devices_;
};

}  // namespace weft::plugin
