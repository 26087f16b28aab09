#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "link/poll_epoch.h"
#include "link/progress_engine.h"
#include "stripe/wire.h"

namespace weft::stripe {

class Target;

// A device's exposed buffers, by the slot number that immediate data carries. That has no room to say which use of the
// slot it means. So a freed slot is given out again only after every completion that was queued then has been handled.
class Slots final : public link::ImmediateSink {
 public:
  // Nothing if every slot is taken, or was freed too recently.
  std::optional<TargetId> take(Target& target, const link::PollEpoch& pollEpoch);
  void give(TargetId id, link::PollEpoch& pollEpoch);

  [[nodiscard]] Target* find(uint32_t slot) const { return slot < slots_.size() ? slots_[slot].target : nullptr; }
  [[nodiscard]] size_t taken() const { return taken_; }
  [[gnu::flatten]] void onImmediate(const fabric::Completion& completion) override;

  // Lets workers locate the stripes of a target, until `withdraw`.
  void publish(TargetId id, std::span<std::byte> bytes);
  void withdraw(TargetId id);
  [[nodiscard]] std::span<const std::byte> locate(uint32_t bits) const override;
  bool check(fabric::Completion& write) const override;

 private:
  struct Slot {
    Target* target = nullptr;
    link::PollEpoch::Mark freedAt = 0;
    uint32_t nextFree = 0;
  };

  // Read without a lock. The word changes with each use of the slot, so a reader can tell that both belong together.
  struct Published {
    std::atomic<uint64_t> useAndSize{0};
    std::atomic<std::byte*> data{nullptr};
  };

  struct Place {
    std::span<std::byte> bytes;
    uint32_t mask = 0;
  };

  [[nodiscard]] Place placeOf(uint32_t bits) const;

  std::array<Published, 4096> published_;  // the stripes of higher slots are rare, and checked by the caller
  std::vector<Slot> slots_;
  size_t taken_ = 0;
  uint32_t oldestFree_ = 0;
  uint32_t newestFree_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace weft::stripe
