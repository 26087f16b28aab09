// The GPU library that this process uses, if any. The plugin never loads one or starts a GPU itself, and needs no
// header of either vendor: the few entry points that it calls are declared where they are used.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "fabric/copy_engine.h"
#include "fabric/gpus.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::gpu {

// The way by which a NIC reaches a dma-buf. It matters only on a GPU that is joined to its CPU by NVLink too.
enum class Mapping : uint8_t { Default, OverPci };

class Driver : public fabric::Gpus, public fabric::CopyEngines {
 public:
  [[nodiscard]] virtual fabric::GpuVendor vendor() const = 0;
  // The caller closes the descriptor.
  virtual Result<DmaBuf> exportDmaBuf(const Memory& memory, Mapping mapping) = 0;
  // Of the calling thread's GPU. Empty if it is unknown.
  [[nodiscard]] virtual std::string pciAddress() const = 0;
  // The same, if that GPU has more than one Mapping. Otherwise empty.
  [[nodiscard]] virtual std::string pciAddressIfCoherent() const { return {}; }

  // Whether the calling thread's GPU can have a copy engine. The error says what to change.
  virtual Result<void> checkCopyEngine() { return failure(Status::InvalidUsage, "they need CUDA"); }
  Result<fabric::CopyEngine*> copyEngineFor(const std::byte* /*onGpu*/, size_t /*pinnedBytes*/) override {
    return failure(Status::InvalidUsage, "one-sided operations need CUDA");
  }
  // Waits for what is in the default stream of the calling thread's GPU. A timeout of zero means never.
  virtual void awaitDefaultStream(std::chrono::nanoseconds /*timeout*/) {}

  // GPU memory for trial registrations. It is allocated once per process and never freed, since freeing waits for every
  // running kernel. For one thread at a time.
  Result<Memory> sample();

 protected:
  static Error notOnGpu(const std::byte* data, const char* what);

 private:
  // On the calling thread's GPU.
  virtual Result<std::byte*> allocate(size_t bytes) = 0;
};

// An error's message is worded to follow "host memory only, since".
Result<std::unique_ptr<Driver>> findDriver();

// For `weft doctor`, where no application has set up a GPU: loads an installed GPU library, and has the calling thread
// use its first GPU. Returns whether findDriver now succeeds.
bool startFirstGpu();

}  // namespace weft::gpu
