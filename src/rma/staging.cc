#include "rma/staging.h"

#include <mutex>

namespace weft::rma {
namespace {

constexpr size_t kSmallSlotsInALargeOne = 16;

}  // namespace

size_t Staging::pinnedBytesFor(size_t bodyBytes) {
  return 2 * (kLargeSlots * bodyBytes + kSmallSlots * (bodyBytes / kSmallSlotsInALargeOne)) + SignalAdder::kPinnedBytes;
}

Staging::Staging(fabric::CopyEngine& engine, size_t bodyBytes)
    : engine_(engine), largeBytes_(bodyBytes), smallBytes_(bodyBytes / kSmallSlotsInALargeOne) {
  std::byte* next = engine.pinnedMemory().data();
  for (const Direction direction : {Direction::In, Direction::Out}) {
    for (size_t slot = 0; slot < kLargeSlots + kSmallSlots; ++slot) {
      const size_t bytes = slot < kLargeSlots ? largeBytes_ : smallBytes_;
      give(direction, {next, bytes});
      next += bytes;
    }
  }
}

Staging::Slot Staging::take(Direction direction, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  FreeSlots& slots = freeSlots(direction, bytes);
  if (slots.first == slots.end || !queueOf(direction).hasPassed(slots.at(slots.first).freeAfter)) return {};
  return {slots.at(slots.first++).data, bytes > smallBytes_ ? largeBytes_ : smallBytes_};
}

void Staging::give(Direction direction, Slot slot) {
  const std::scoped_lock lock(mutex_);
  FreeSlots& slots = freeSlots(direction, slot.size());
  slots.at(slots.end++) = {slot.data(), queueOf(direction).ticket()};
}

Ticket Staging::copyOut(Slot slot, const Pieces& pieces) {
  const std::scoped_lock lock(mutex_);
  for (const Piece& piece : pieces) {
    out_->copyOut(slot.first(piece.bytes), piece.data);
    slot = slot.subspan(piece.bytes);
  }
  out_.mark();
  return out_.ticket();
}

bool Staging::hasCopiedOut(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  return out_.hasPassed(ticket);
}

void Staging::copyIn(const Pieces& pieces, Slot slot) {
  const std::scoped_lock lock(mutex_);
  for (const Piece& piece : pieces) {
    in_->copyIn(piece.data, slot.first(piece.bytes));
    slot = slot.subspan(piece.bytes);
  }
}

uint64_t Staging::add(const SignalAdder::Add& add) {
  const std::scoped_lock lock(mutex_);
  return adder_.add(add);
}

std::optional<Ticket> Staging::ticketAfter(uint64_t add) {
  const std::scoped_lock lock(mutex_);
  return adder_.hasQueued(add) ? std::optional(in_.ticket()) : std::nullopt;
}

bool Staging::hasCopiedIn(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  return in_.hasPassed(ticket);
}

Result<bool> Staging::progress() {
  const std::scoped_lock lock(mutex_);
  adder_.progress();
  in_.mark();
  const bool isBusy = !adder_.isIdle() || !in_.hasPassed(in_.ticket());
  if (const std::optional<Error>& error = engine_.error()) return failure(*error);
  return isBusy;
}

void Staging::release(std::span<std::byte> memory) {
  const std::scoped_lock lock(mutex_);
  out_.finish();
  do {
    adder_.progress();
    in_.finish();
  } while (!adder_.isIdle() && !engine_.error());
  if (adder_.isIdle()) adder_.forget(memory);
}

}  // namespace weft::rma
