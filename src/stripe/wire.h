// The RDMA protocol's wire format.
//
// A message is cut into at most 1,024 equal blocks, and a stripe is a run of blocks. The 32 bits that a write can
// carry name the receiver's slot and that run, so the receiver knows exactly what it has.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/codec.h"
#include "p2p/wire.h"

namespace weft::rdma {

inline constexpr uint32_t kMaxSlots = 1U << 16;
inline constexpr uint32_t kMaxBlocks = 1U << 10;
inline constexpr uint32_t kMaxRunBlocks = 1U << 6;
inline constexpr size_t kSmallestBlock = size_t{16} * 1024;
inline constexpr size_t kBlockAlignment = 128;  // a line of NCCL's LL128 protocol is never cut

constexpr size_t divideUp(size_t dividend, size_t divisor) { return (dividend + divisor - 1) / divisor; }
constexpr size_t blockBytesFor(size_t messageBytes) {
  return std::max(kSmallestBlock, divideUp(messageBytes, kMaxBlocks * kBlockAlignment) * kBlockAlignment);
}
constexpr uint32_t blocksIn(size_t messageBytes) {
  return static_cast<uint32_t>(divideUp(messageBytes, blockBytesFor(messageBytes)));
}

struct Run {
  uint32_t first = 0;
  uint32_t count = 0;

  [[nodiscard]] constexpr bool valid() const {
    return count >= 1 && count <= kMaxRunBlocks && first < kMaxBlocks && first + count <= kMaxBlocks;
  }
  bool operator==(const Run&) const = default;
  static void fields(auto& self, auto& io) {
    io(self.first, self.count);
    io.require(self.valid());
  }
};

// Names one grant. Its low bits are the slot; the rest never repeats.
using TargetId = uint64_t;
constexpr uint32_t slotOf(TargetId target_id) { return static_cast<uint32_t>(target_id % kMaxSlots); }

struct ImmediateData {
  uint32_t slot = 0;
  Run run;

  [[nodiscard]] constexpr uint32_t pack() const { return slot << 16 | run.first << 6 | (run.count - 1); }
  static constexpr ImmediateData unpack(uint32_t bits) {
    return {bits >> 16, {(bits >> 6) % kMaxBlocks, bits % kMaxRunBlocks + 1}};
  }
};

inline constexpr uint32_t kIgnoredImmediate = UINT32_MAX;
static_assert(!ImmediateData::unpack(kIgnoredImmediate).run.valid());

// The terms of a grant.
struct Terms {
  TargetId target_id = 0;
  uint64_t address = 0;
  base::StaticVector<uint64_t, fabric::kMaxNics> keys;  // one for each of the receiver's NICs, or one for all

  static void fields(auto& self, auto& io) {
    io(self.target_id, self.address, self.keys);
    io.require(!self.keys.empty());
  }
};

// Sender to receiver, after the fence of the lane that the stripe was on: did it land?
struct Query {
  static constexpr uint8_t kType = p2p::kFirstMoverType;
  TargetId target_id = 0;
  Run run;

  static void fields(auto& self, auto& io) { io(self.target_id, self.run); }
};

// Answers the oldest open Query.
struct Verdict {
  static constexpr uint8_t kType = 49;
  bool lacking = false;

  static void fields(auto& self, auto& io) { io(self.lacking); }
};

// Receiver to sender: a fence may have swallowed immediates of this message, so say when it is Done.
struct Doubt {
  static constexpr uint8_t kType = 50;
  TargetId target_id = 0;

  static void fields(auto& self, auto& io) { io(self.target_id); }
};

// Sender to receiver: all of it has been delivered. Where writes carry no immediate, every message ends with this.
struct Done {
  static constexpr uint8_t kType = 51;
  TargetId target_id = 0;
  fabric::NicSet nics = 0;  // the receiver's, through which it may have come

  static void fields(auto& self, auto& io) { io(self.target_id, self.nics); }
};

}  // namespace weft::rdma
