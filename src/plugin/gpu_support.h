// Decides whether each device can do GPUDirect. NCCL fails the job if it cannot register a kind of memory that the
// device advertised, and computes with stale data if writes to it land nowhere. So a device advertises only the kinds
// of registration through which each of its NICs has moved a pattern, unless it is too far from the GPU to try.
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

  // Null in a process without a GPU.
  [[nodiscard]] gpu::Driver* driver() const { return driver_ ? driver_->get() : nullptr; }

  // Makes the trials, on a provider that was chosen for vendor(). If the process uses a GPU, logs the outcome.
  void tryOut(const ofi::Provider& provider, const base::CompatSettings& settings);
  [[nodiscard]] const fabric::GpuDirect& of(size_t device) const { return devices_[device]; }
  [[nodiscard]] bool worksAnywhere() const;
  // Without, if a standby has failed with a kind of registration that the device advertises.
  [[nodiscard]] ofi::Standbys standbysOf(size_t device) const { return standbys_[device]; }

 private:
  fabric::Flushing chooseFlushing(const base::CompatSettings& settings);
  void announce(const ofi::Provider& provider, const base::CompatSettings& settings) const;

  Result<std::unique_ptr<gpu::Driver>> driver_;
  std::vector<std::unique_ptr<fabric::Gpus>> farGpus_;  // for the devices that are out of our GPU's reach
  std::vector<fabric::GpuDirect> devices_;
  std::vector<ofi::Standbys> standbys_;  // by device
};

}  // namespace weft::plugin
