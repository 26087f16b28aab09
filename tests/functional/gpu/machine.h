// A host with a fake GPU and the stand-in provider, and buffers on either side of its PCI bus.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fake_gpu/card.h"
#include "functional/harness/comm.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {

enum class Vendor : uint8_t { Cuda, Hip };

// Comes before the plugin starts. `standIn` is a machine of the stand-in's, or "tcp" for none.
fake_gpu::Controls& setUpMachine(const std::string& standIn, Vendor vendor);
// The same on whichever provider the test was started with.
fake_gpu::Controls& loadGpu(Vendor vendor);
fake_gpu::Controls& gpu();
// Whether the plugin and the stand-in were built with headers that have dma-buf and endpoint options.
bool hasNewHeaders();

enum class Placement : uint8_t { Host, Gpu, DmaBuf };

// Registered through a comm, and poisoned at first.
class Allocation {
 public:
  Allocation(Comm& comm, Placement placement, size_t bytes, int gpuNumber = 0);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { free(); }

  [[nodiscard]] Slice slice(size_t offset, size_t bytes, int tag = 0) const {
    return {address_ + offset, bytes, registration_, tag};
  }
  // As a kernel sees it.
  [[nodiscard]] Bytes contents() const;
  [[nodiscard]] bool onGpu() const { return !host_; }
  // Deregisters it first.
  void free();

 private:
  Comm& comm_;
  std::optional<Buffer> host_;
  std::byte* address_;
  size_t bytes_;
  void* registration_ = nullptr;
};

// Returns whether it took a request.
bool flush(Comm& in, const Slice& slice);

// One end's part in moving one message, which both ends number alike. The receiver flushes, and checks every byte.
void passMessage(Comm& comm, Allocation& allocation, size_t bytes, uint64_t number);

void addGpuSupportScenarios(Scenarios& scenarios);
void addGpuTrialScenarios(Scenarios& scenarios);
void addGpuTrafficScenarios(Scenarios& scenarios);
void addGpuCollNetScenarios(Scenarios& scenarios);
void addGpuDirectWindowScenarios(Scenarios& scenarios);

}  // namespace weft::functional
