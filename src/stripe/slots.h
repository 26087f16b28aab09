#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "link/device.h"
#include "stripe/wire.h"

namespace weft::rdma {

struct Target;

// A device's granted buffers, by the slot number that immediates carry. An immediate has no room to say which grant it
// means, so a slot is given out again only after all that was queued when it was freed has been read.
class Slots {
 public:
  std::optional<TargetId> take(Target& target, const link::PollEpoch& pollEpoch);
  void give(TargetId target_id, link::PollEpoch& pollEpoch);

  [[nodiscard]] Target* find(uint32_t slot) const { return slot < slots_.size() ? slots_[slot].target : nullptr; }
  [[nodiscard]] size_t taken() const { return taken_; }

 private:
  struct Slot {
    Target* target = nullptr;
    link::PollEpoch::Mark freedAt = 0;
    uint32_t nextFree = 0;
  };

  std::vector<Slot> slots_;
  size_t taken_ = 0;
  uint32_t oldestFree_ = 0;
  uint32_t newestFree_ = 0;
  uint64_t grants_ = 0;
};

}  // namespace weft::rdma
