#include "stripe/slots.h"

#include "stripe/receiver.h"

namespace weft::stripe {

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
  WEFT_ASSERT(find(slot) == nullptr && pollEpoch.handled(slots_[slot].freedAt), "no old immediate names a new target");
  slots_[slot].target = &target;
  ++taken_;
  return ++uses_ * kMaxSlots + slot;
}

void Slots::give(TargetId id, link::PollEpoch& pollEpoch) {
  const uint32_t slot = slotOf(id);
  WEFT_ASSERT(find(slot) != nullptr, "a slot is freed once");
  slots_[slot] = {nullptr, pollEpoch.mark(), 0};
  const bool noneFree = taken_-- == slots_.size();
  (noneFree ? oldestFree_ : slots_[newestFree_].nextFree) = slot;
  newestFree_ = slot;
}

void Slots::onImmediate(const fabric::Completion& completion, fabric::Domain& domain) {
  const ImmediateData immediate = ImmediateData::unpack(completion.value);
  Target* target = find(immediate.slot);
  if (target != nullptr && immediate.run.valid()) target->onLanded(immediate.run, completion, domain);
}

}  // namespace weft::stripe
