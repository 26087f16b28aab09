#include "rdma/slots.h"

namespace weft::rdma {

std::optional<Ticket> Slots::take(Target& target, const link::Backlog& backlog) {
  uint32_t slot = oldestFree_;
  if (taken_ < slots_.size() && backlog.handled(slots_[slot].freedAt)) {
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

void Slots::give(Ticket ticket, link::Backlog& backlog) {
  const uint32_t slot = slotOf(ticket);
  slots_[slot] = {nullptr, backlog.mark(), 0};
  const bool noneFree = taken_-- == slots_.size();
  (noneFree ? oldestFree_ : slots_[newestFree_].nextFree) = slot;
  newestFree_ = slot;
}

}  // namespace weft::rdma
