// The GPU that a rank keeps its messages on, through whichever of CUDA and HIP is installed. Unlike the plugin, the
// tool is the application here: it loads the library, picks a GPU and may wait for it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "gpu/driver.h"
#include "topo/pci.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::cli {

inline constexpr const char* kNoGpu = "there is no GPU that CUDA or HIP can use";

// An index into `gpus`, which like `nic` are PCI addresses. Devices take turns among GPUs that are equally near.
size_t nearestGpu(std::span<const std::string> gpus, std::string_view nic, size_t device, const topo::PciTree& tree);

class Gpu {
 public:
  // Starts no GPU, so a process may fork afterwards.
  static bool libraryIsInstalled();
  // Has the calling thread use the GPU that is nearest to a device's NIC. Call it before the plugin starts, which looks
  // for the thread's GPU. An error's message is worded to follow "host memory, since".
  static Result<std::shared_ptr<Gpu>> startNearest(std::string_view nic, size_t device);

  [[nodiscard]] const std::string& pciAddress() const { return pciAddress_; }

  // It lasts as long as the process.
  Result<std::span<std::byte>> allocate(size_t bytes);
  // The caller closes the descriptor.
  Result<DmaBuf> exportDmaBuf(std::span<std::byte> memory);
  // Both return when the bytes have been copied.
  Result<void> copyIn(std::byte* onGpu, std::span<const std::byte> from);
  Result<void> copyOut(std::span<std::byte> to, const std::byte* onGpu);

 private:
  // The two vendors' names for a function. Null if that vendor has no need of it.
  struct Names {
    const char* cuda;
    const char* hip;
  };

  Result<void> start(std::string_view nic, size_t device);
  Result<int> handleOf(int ordinal);
  Result<std::string> pciAddressOf(int ordinal);
  template <class... Arguments>
  Result<void> call(Names names, Arguments... arguments);

  void* library_ = nullptr;
  bool isCuda_ = false;
  std::string pciAddress_;
  int ordinal_ = 0;
  void* stream_ = nullptr;
  std::unique_ptr<gpu::Driver> driver_;
  gpu::Mapping mapping_ = gpu::Mapping::Default;  // as NCCL would choose it
};

}  // namespace weft::cli
