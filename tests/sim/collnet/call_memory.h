#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "sim/collnet/plan.h"

namespace weft::sim {

// One rank's memory for one call, and the judge of its bytes. It is used once, so whatever touches it later is caught.
class CallMemory {
 public:
  CallMemory(World& world, const CallPlan& plan, size_t number, uint32_t rank, uint32_t ranks);
  CallMemory(const CallMemory&) = delete;
  CallMemory& operator=(const CallMemory&) = delete;
  ~CallMemory();

  [[nodiscard]] Memory all() { return {.data = bytes_.data(), .bytes = bytes_.size()}; }
  // The side that covers the window comes in up to three parts.
  [[nodiscard]] std::vector<Extent> input(Registration* registration) { return extents(input_, registration); }
  [[nodiscard]] std::vector<Extent> output(Registration* registration) { return extents(output_, registration); }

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
  };

  std::vector<Extent> extents(const Side& side, Registration* registration);
  [[nodiscard]] std::vector<std::byte> contribution(uint32_t rank) const;
  [[nodiscard]] std::vector<std::byte> result() const;

  World& world_;
  Collective collective_;
  size_t number_;
  uint32_t ranks_;
  Side input_;
  Side output_;
  std::vector<std::byte> bytes_;
  std::vector<std::byte> expected_;  // all of the memory, afterwards
};

}  // namespace weft::sim
