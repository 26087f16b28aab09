#include "stripe/slots.h"

namespace weft::rdma {

std::optional<TargetId> Slots::take(Target& target, const link::PollEpoch& pollEpoch) {
  uint32_t slot = oldestFree_;
  if (taken_ < slots_.size() && pollEpoch.handled(slots_[slot].freedAt)) {
    oldestFree_ = slots_[slot].nextFree;
  } else if (slots_.size() < kMaxSlots) {
    slot = static_cast<uint32_t>(slots_.size());
    slots_.emplace_back();
  } else {
    return std::nullopt;
  }
  slots_[slot].target = &target;
  ++taken_;
  return ++grants_ * kMaxSlots + slot;
}

void Slots::give(TargetId target_id, link::PollEpoch& pollEpoch) {
  const uint32_t slot = slotOf(target_id);
  slots_[slot] = {nullptr, pollEpoch.mark(), 0};
  const bool noneFree = taken_-- == slots_.size();
  (noneFree ? oldestFree_ : slots_[newestFree_].nextFree) = slot;
  newestFree_ = slot;
}

}  // namespace weft::rdma
