// The entries of EFA's three rings. From 2.3 on, libfabric reads and writes them itself, past rdma-core.
#pragma once

#include <array>
#include <cstdint>

namespace weft::efa {

enum class Status : uint8_t {
  Ok = 0,
  Flushed = 1,
  BadAddressHandle = 4,
  BadLocalKey = 5,
  BadLocalLength = 6,
  BadRemoteAddress = 7,
  BadRemoteQueuePair = 9,
  ReceiverNotReady = 10,
  BadRemoteLength = 11,
  Unresponsive = 13,  // the peer has answered before
  UnknownPeer = 14,   // the target has no address handle for the initiator
  Unreachable = 15,   // the peer has never answered
  FeatureMismatch = 18,
};

enum class Opcode : uint8_t { Send, Read, Write };

inline constexpr uint32_t kInlineBytes = 32;
inline constexpr uint32_t kSendSegments = 2;
inline constexpr uint32_t kReceiveSegments = 3;
inline constexpr uint16_t kNoAddressHandle = 0xffff;
using Gid = std::array<uint8_t, 16>;

struct Segment {
  uint32_t length;
  uint32_t key;
  uint64_t address;
};

struct SendDescriptor {
  uint16_t id;
  Opcode opcode : 4;
  bool hasImmediate : 1;
  bool isInline : 1;
  uint8_t otherFlags;
  uint16_t remoteQueuePair;
  uint16_t count;  // of inline bytes, or of local segments
  uint32_t immediate;
  uint16_t addressHandle;
  uint32_t qkey;
  std::array<uint32_t, 3> reserved;
  union {
    std::array<Segment, kSendSegments> segments;  // for a read or a write, the remote one and then the local one
    std::array<char, kInlineBytes> bytes;
  };
};

// A receive takes one for each of its segments.
struct ReceiveDescriptor {
  uint64_t address;
  uint16_t id;
  uint16_t length;
  uint32_t key : 24;
  uint32_t reserved : 6;
  uint32_t isFirst : 1;
  uint32_t isLast : 1;
};

enum class QueueKind : uint8_t { Send = 1, Receive = 2 };

struct CompletionFlags {
  bool phase : 1;  // flips with each lap of the ring, and is written last
  QueueKind queue : 2;
  bool hasImmediate : 1;
  Opcode opcode : 3;
  bool isUnsolicited : 1;  // immediate data that took no receive
};

struct Completion {
  uint16_t id;
  Status status;
  CompletionFlags flags;
  uint16_t queuePair;
  uint16_t length;
  uint16_t addressHandle;
  uint16_t remoteQueuePair;
  uint32_t immediate;
  union {
    Gid sender;  // of a send, if there is no address handle for it
    uint16_t lengthHigh;
  };
};

static_assert(sizeof(SendDescriptor) == 64 && sizeof(ReceiveDescriptor) == 16 && sizeof(Completion) == 32);

}  // namespace weft::efa
