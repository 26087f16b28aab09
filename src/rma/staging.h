// What all groups share of one GPU: its copy engine, the pinned slots through which bodies pass, and its signals.
//
// Bodies that leave and bodies that arrive have separate slots, and a slot is taken only for a body that needs nothing
// else to move. So no two ranks can wait for each other's slots.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/fair_lock.h"
#include "rma/signal_adder.h"
#include "rma/window.h"

namespace weft::rma {

// Thread-safe. No other lock is taken under its own.
class Staging {
 public:
  enum class Direction : uint8_t { In, Out };
  using Slot = std::span<std::byte>;

  static constexpr size_t kLargeSlots = 16;  // in each direction

  // `bodyBytes` is the size of the largest body.
  static size_t pinnedBytesFor(size_t bodyBytes);
  Staging(fabric::CopyEngine& engine, size_t bodyBytes);

  [[nodiscard]] fabric::CopyEngine& engine() const { return engine_; }

  // A slot of at least that size, or an empty one if none is free now.
  Slot take(Direction direction, size_t bytes);
  // It is given out again only once the copies that are queued have finished.
  void give(Direction direction, Slot slot);

  Ticket copyOut(Slot slot, const Pieces& pieces);
  [[nodiscard]] bool hasCopiedOut(Ticket ticket);

  // These two take effect in the order of their calls, or a signal later.
  void copyIn(const Pieces& pieces, Slot slot);
  uint64_t add(const SignalAdder::Add& add);
  // Stands for all copies in so far, and all adds up to that number. Nothing until it can be given.
  std::optional<Ticket> ticketAfter(uint64_t add);
  [[nodiscard]] bool hasCopiedIn(Ticket ticket);

  // Due after any of the calls above. Returns whether it is due again.
  Result<bool> progress();
  // Finishes all that is queued, so that this memory may be freed.
  void release(std::span<std::byte> memory);

 private:
  static constexpr size_t kSmallSlots = 128;

  struct FreeSlot {
    std::byte* data;
    Ticket freeAfter;
  };
  // A ring with room for all slots of its kind, so that giving one back cannot fail.
  struct FreeSlots {
    [[nodiscard]] FreeSlot& at(size_t index) { return ring[index % ring.size()]; }

    std::array<FreeSlot, kSmallSlots> ring;
    size_t first = 0;
    size_t end = 0;
  };

  TicketQueue& queueOf(Direction direction) { return direction == Direction::In ? in_ : out_; }
  FreeSlots& freeSlots(Direction direction, size_t bytes) {
    return free_.at(static_cast<size_t>(direction)).at(bytes > smallBytes_ ? 1 : 0);
  }

  base::FairLock mutex_;
  fabric::CopyEngine& engine_;
  size_t largeBytes_;
  size_t smallBytes_;
  TicketQueue in_{engine_.inward()};
  TicketQueue out_{engine_.outward()};
  SignalAdder adder_{in_, engine_.pinnedMemory().last(SignalAdder::kPinnedBytes)};
  std::array<std::array<FreeSlots, 2>, 2> free_;  // by direction, then small and large
};

}  // namespace weft::rma
