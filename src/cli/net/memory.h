// Memory for messages, on the host or on a GPU.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "cli/net/gpu.h"
#include "cli/net/memory_use.h"
#include "cli/net/plugin.h"

namespace weft::cli {

inline constexpr const char* kHostMemoryAsked = "--host-memory asks for it";

// Why NCCL would give no GPU memory to a device that advertises `pointerSupport`. Empty if it would.
std::string obstacleToGpuMemory(int pointerSupport);

// The CPU cannot touch a GPU's memory, so it works on a copy on the host. For host memory, that copy is the memory
// itself, and upload() and download() do nothing.
class Memory : public Region {
 public:
  // Zeroed and page-aligned.
  static Result<Memory> allocate(size_t size);
  // To be registered as NCCL would: as a dma-buf if the device and the GPU both can, and otherwise by address.
  static Result<Memory> allocateOn(const std::shared_ptr<Gpu>& gpu, size_t size, int pointerSupport);

  [[nodiscard]] MemoryUse use(const std::string& reasonForHost) const;

  // Each takes a part of `bytes`.
  template <class T>
  [[nodiscard]] std::span<T> hostCopy(std::span<T> part) const {
    const auto offset = reinterpret_cast<const std::byte*>(part.data()) - bytes.data();
    return {reinterpret_cast<T*>(static_cast<std::byte*>(mapping_.get()) + offset), part.size()};
  }
  [[nodiscard]] Result<void> upload(Bytes part) const;
  [[nodiscard]] Result<void> download(Bytes part) const;

 private:
  std::shared_ptr<void> mapping_;
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<void> dmaBufCloser_;
};

}  // namespace weft::cli
