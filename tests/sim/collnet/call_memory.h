#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "sim/collnet/plan.h"
#include "sim/host.h"

namespace weft::sim {

// One rank's memory for one call, and the checks on its bytes. It is used once, so whatever touches it later is caught.
// A side on the GPU lies in the host's Arena, which checks each access by a NIC as it happens.
class CallMemory {
 public:
  // A registration for each of `regions()`, or null.
  using Registrations = std::array<Registration*, 3>;
  enum Region : uint8_t { OnHost, GpuInput, GpuOutput };

  CallMemory(World& world, Host& host, const GroupPlan& plan, size_t number);
  CallMemory(const CallMemory&) = delete;
  CallMemory& operator=(const CallMemory&) = delete;
  ~CallMemory();

  // Indexed by Region. One that the call does not use has no bytes.
  [[nodiscard]] std::array<Memory, 3> regions();
  // In host memory, the side that covers the window comes in up to three parts.
  [[nodiscard]] std::vector<Extent> input(const Registrations& all) {
    return extents(input_, all[input_.gpuBlock != nullptr ? GpuInput : OnHost]);
  }
  [[nodiscard]] std::vector<Extent> output(const Registrations& all) {
    return extents(output_, all[output_.gpuBlock != nullptr ? GpuOutput : OnHost]);
  }

  // Output on the GPU must have been flushed.
  void checkResult();
  // From now on nothing may touch it.
  void retire();
  void checkUntouched();

 private:
  struct Side {
    size_t at = 0;      // in the memory
    size_t offset = 0;  // in the window
    size_t bytes = 0;
    bool inParts = false;
    Block* gpuBlock = nullptr;
    std::vector<std::byte> gpuContent{};  // what that block holds, or is to receive
  };

  void placeOnGpu(Side& side, int gpu, std::span<const std::byte> window, bool receives);
  [[nodiscard]] Memory gpuRegion(const Side& side) const;
  std::vector<Extent> extents(const Side& side, Registration* registration);
  [[nodiscard]] std::vector<std::byte> contribution(uint32_t rank) const;
  [[nodiscard]] std::vector<std::byte> result() const;

  World& world_;
  Host& host_;
  Collective collective_;
  size_t number_;
  uint32_t ranks_;
  Side input_;
  Side output_;
  std::vector<std::byte> bytes_;
  std::vector<std::byte> expected_;  // all of the memory, afterwards
};

}  // namespace weft::sim
