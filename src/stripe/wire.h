// The stripe layer's wire format.
//
// A transfer is cut into at most 1,024 equal blocks, and a stripe is a run of blocks that goes as one RMA write. The
// write's 32 bits of immediate data name the receiver's slot and that run, so the receiver knows exactly what it has.
// They also say whether the stripe is packed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/codec.h"
#include "link/wire.h"

namespace weft::stripe {

inline constexpr uint32_t kMaxSlots = 1U << 15;
inline constexpr uint32_t kMaxBlocks = 1U << 10;
inline constexpr uint32_t kMaxRunBlocks = 1U << 6;
inline constexpr size_t kSmallestBlock = size_t{16} * 1024;
inline constexpr size_t kBlockAlignment = 128;  // a line of NCCL's LL128 protocol is never cut

constexpr size_t divideUp(size_t dividend, size_t divisor) { return (dividend + divisor - 1) / divisor; }
constexpr size_t blockBytesFor(size_t transferBytes) {
  return std::max(kSmallestBlock, divideUp(transferBytes, kMaxBlocks * kBlockAlignment) * kBlockAlignment);
}
constexpr uint32_t blocksIn(size_t transferBytes) {
  return static_cast<uint32_t>(divideUp(transferBytes, blockBytesFor(transferBytes)));
}

struct BlockRun {
  uint32_t first = 0;
  uint32_t count = 0;

  [[nodiscard]] constexpr bool valid() const {
    return count >= 1 && count <= kMaxRunBlocks && first < kMaxBlocks && first + count <= kMaxBlocks;
  }
  bool operator==(const BlockRun&) const = default;
  static void fields(auto& self, auto& io) {
    io(self.first, self.count);
    io.require(self.valid());
  }
};

// The bytes of a transfer that a run covers; empty if it reaches past the end.
template <class Byte>
std::span<Byte> bytesOfRun(std::span<Byte> transfer, const BlockRun& run) {
  if (run.first + run.count > blocksIn(transfer.size())) return {};
  const size_t blockBytes = blockBytesFor(transfer.size());
  return transfer.first(std::min(transfer.size(), (run.first + run.count) * blockBytes))
      .subspan(run.first * blockBytes);
}

// Names one buffer that a receiver has exposed. Its low bits are the slot; the rest never repeats.
using TargetId = uint64_t;
constexpr uint32_t slotOf(TargetId id) { return static_cast<uint32_t>(id % kMaxSlots); }

struct ImmediateData {
  static constexpr uint32_t kPackedBit = kMaxSlots << 16;

  uint32_t slot = 0;
  BlockRun run;
  bool isPacked = false;

  [[nodiscard]] constexpr uint32_t encode() const {
    return (isPacked ? kPackedBit : 0) | slot << 16 | run.first << 6 | (run.count - 1);
  }
  static constexpr ImmediateData decode(uint32_t bits) {
    return {(bits >> 16) % kMaxSlots, {(bits >> 6) % kMaxBlocks, bits % kMaxRunBlocks + 1}, (bits & kPackedBit) != 0};
  }
};

// The start of a packed stripe; see packed_stripe.h.
struct PackedHeader {
  uint32_t bytes = 0;     // on the wire, with this header
  uint32_t checksum = 0;  // that the stripe would have had unpacked

  static void fields(auto& self, auto& io) { io(self.bytes, self.checksum); }
};

// For writes that are no stripes.
inline constexpr uint32_t kIgnoredImmediate = UINT32_MAX;
static_assert(!ImmediateData::decode(kIgnoredImmediate).run.valid());

// All that a sender needs to write to an exposed buffer. The user of this layer carries it there.
struct RemoteBuffer {
  TargetId targetId = 0;
  uint64_t address = 0;
  base::StaticVector<uint64_t, fabric::kMaxMembers> keys;  // one for each of the receiver's NICs, or one for all

  static void fields(auto& self, auto& io) {
    io(self.targetId, self.address, self.keys);
    io.require(!self.keys.empty());
  }
};

// Did this stripe land? It follows the stripe's completion, or the CloseLane of its lane, so the answer is final.
struct StripeQuery {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkReceiver, 0);
  TargetId targetId = 0;
  BlockRun run;

  static void fields(auto& self, auto& io) { io(self.targetId, self.run); }
};

// Answers the oldest open StripeQuery.
struct StripeStatus {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 0);
  bool missing = false;
  bool damaged = false;  // it is missing because its checksum was wrong

  static void fields(auto& self, auto& io) { io(self.missing, self.damaged); }
};

// A fence may have lost the immediate data of stripes that did land, so the receiver asks for a TransferDone; or with
// checksums, to be queried about every stripe.
struct ImmediatesLost {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 1);
  TargetId targetId = 0;

  static void fields(auto& self, auto& io) { io(self.targetId); }
};

// Every stripe has been delivered. Where writes carry no immediate data, every transfer without checksums ends with
// this.
struct TransferDone {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkReceiver, 1);
  TargetId targetId = 0;
  fabric::NicSet nics = 0;  // the receiver's, through which stripes may have come

  static void fields(auto& self, auto& io) { io(self.targetId, self.nics); }
};

// ---- Only with checksums. A stripe then counts once its checksum is right, and the sender keeps the source until all
// are.

// Takes the place of immediate data where writes carry none. It follows the stripe's completion.
struct StripeWritten {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkReceiver, 2);
  TargetId targetId = 0;
  BlockRun run;
  uint32_t checksum = 0;

  static void fields(auto& self, auto& io) { io(self.targetId, self.run, self.checksum); }
};

// Every stripe of the transfer is right.
struct TransferChecked {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 2);
  TargetId targetId = 0;

  static void fields(auto& self, auto& io) { io(self.targetId); }
};

// Asks to be queried about every stripe. It names none, since the immediate data may be the damaged part, and a stripe
// that was resent in error could land after its buffer was handed back.
struct ChecksumFailed {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 3);
  TargetId targetId = 0;

  static void fields(auto& self, auto& io) { io(self.targetId); }
};

// Asks to be queried again about the stripes that were not missing, since a misplaced write has landed on some.
struct StripesOverwritten {
  static constexpr uint8_t kType = link::messageType(link::Addressee::BulkSender, 4);
  TargetId targetId = 0;

  static void fields(auto& self, auto& io) { io(self.targetId); }
};

}  // namespace weft::stripe
