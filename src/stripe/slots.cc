#include "stripe/slots.h"

#include "stripe/receiver.h"
#include "stripe/stripe_mask.h"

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

void Slots::onImmediate(const fabric::Completion& completion) {
  const ImmediateData immediate = ImmediateData::decode(completion.value);
  Target* target = find(immediate.slot);
  if (target != nullptr && immediate.run.valid()) target->onLanded(immediate.run, completion);
}

void Slots::publish(TargetId id, std::span<std::byte> bytes) {
  if (slotOf(id) >= published_.size()) return;
  Published& entry = published_[slotOf(id)];
  entry.data.store(bytes.data(), std::memory_order_release);
  entry.useAndSize.store(id / kMaxSlots << 32 | bytes.size(), std::memory_order_release);
}

void Slots::withdraw(TargetId id) {
  if (slotOf(id) < published_.size()) published_[slotOf(id)].useAndSize.store(0, std::memory_order_release);
}

std::span<const std::byte> Slots::locate(uint32_t bits) const { return placeOf(bits).bytes; }

bool Slots::check(fabric::Completion& write) const {
  const Place place = placeOf(write.value);
  return restoreStripe(place.bytes, place.mask, write);
}

Slots::Place Slots::placeOf(uint32_t bits) const {
  const ImmediateData immediate = ImmediateData::decode(bits);
  if (immediate.slot >= published_.size()) return {};
  const Published& entry = published_[immediate.slot];
  const uint64_t useAndSize = entry.useAndSize.load(std::memory_order_acquire);
  std::byte* data = entry.data.load(std::memory_order_acquire);
  if (useAndSize != entry.useAndSize.load(std::memory_order_acquire)) return {};
  const size_t size = static_cast<uint32_t>(useAndSize);
  const TargetId id = (useAndSize >> 32) * kMaxSlots + immediate.slot;
  return {bytesOfRun(std::span{data, size}, immediate.run), maskOf(id, immediate.run, size)};
}

}  // namespace weft::stripe
