// How a stripe proves that it was written at its own place.
//
// If the network has damaged its address, that place may still hold the same bytes from an earlier message, and pass
// the checksum. So its first bytes travel XORed with a mask that differs for each target, and the receiver takes the
// mask off once they have passed. A packed stripe needs none, since unpacking leaves nothing of it behind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "fabric/fabric.h"
#include "stripe/wire.h"

namespace weft::stripe {

// Zero for a stripe that is all of its transfer, and so has no other to land on.
constexpr uint32_t maskOf(TargetId id, const BlockRun& run, size_t transferBytes) {
  if (run.count == blocksIn(transferBytes)) return 0;
  const uint64_t use = static_cast<uint32_t>(id / kMaxSlots);
  return static_cast<uint32_t>((use * kMaxBlocks + run.first + 1) * 0x9e37'79b9'7f4a'7c15 >> 32) | 1;
}

// Whether the stripe that `write` reports lies intact at `place`. If so, it is now unpacked or unmasked, and `write`
// has the immediate data and the checksum of those plain bytes.
bool restoreStripe(std::span<std::byte> place, uint32_t mask, fabric::Completion& write);

}  // namespace weft::stripe
