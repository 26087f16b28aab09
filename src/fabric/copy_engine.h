// How one-sided operations reach GPU memory without a NIC. CUDA stands behind it in the product, the simulator in
// tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "weft/interface.h"
#include "weft/status.h"

namespace weft::fabric {

// Its operations run later and in order, and never wait for a kernel. `pinned` lies in the engine's memory.
class CopyQueue : public Interface {
 public:
  virtual void copyIn(std::byte* onGpu, std::span<const std::byte> pinned) = 0;
  virtual void copyOut(std::span<std::byte> pinned, const std::byte* onGpu) = 0;
  // Changes an aligned word at once. A kernel that sees it also sees all that was queued before.
  virtual void store(std::byte* onGpu, uint64_t value) = 0;
  // `latestMark` returns this number once all that was queued before has finished.
  virtual void mark(uint64_t number) = 0;
  [[nodiscard]] virtual uint64_t latestMark() = 0;
  // Waits until the queue is empty.
  virtual void finish() = 0;
};

// For one thread at a time, except `enter` and `leave`.
class CopyEngine : public Interface {
 public:
  [[nodiscard]] virtual std::span<std::byte> pinnedMemory() const = 0;
  // The two run side by side.
  [[nodiscard]] virtual CopyQueue& inward() = 0;
  [[nodiscard]] virtual CopyQueue& outward() = 0;
  // The first failure. No mark is reached after it.
  [[nodiscard]] virtual const std::optional<Error>& error() const = 0;
  // Between these two the engine's GPU is the calling thread's, which Gpus::flushWrites needs.
  virtual void enter() = 0;
  virtual void leave() = 0;
};

// Thread-safe.
class CopyEngines : public Interface {
 public:
  // The engine of the GPU that holds this byte. It outlives every caller. `pinnedBytes` is the same in all calls.
  virtual Result<CopyEngine*> copyEngineFor(const std::byte* onGpu, size_t pinnedBytes) = 0;
};

}  // namespace weft::fabric
