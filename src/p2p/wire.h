// Messages that connect comms and match sends with receives. Each names the comm by its id at the addressee.
//
// Every send puts exactly one Eager or one Announce on the control channel, so the receiver does all matching, in
// order. Announce and Grant are what MPI calls request to send (RTS) and clear to send (CTS).
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/codec.h"
#include "link/wire.h"

namespace weft::p2p {

constexpr uint8_t commsType(uint8_t number) { return link::messageType(link::Addressee::Comms, number); }

// ---- Connecting. NCCL may begin several connects and abandon all but one, so only a Commit makes one visible.

struct Connect {
  static constexpr uint8_t kType = commsType(0);
  uint64_t listener = 0;
  uint64_t sender = 0;

  static void fields(auto& self, auto& io) { io(self.listener, self.sender); }
};

struct Accept {
  static constexpr uint8_t kType = commsType(1);
  uint64_t comm = 0;
  uint64_t receiver = 0;  // zero if there is no such listener

  static void fields(auto& self, auto& io) { io(self.comm, self.receiver); }
};

template <uint8_t Number>
struct AboutComm {
  static constexpr uint8_t kType = commsType(Number);
  uint64_t comm = 0;

  static void fields(auto& self, auto& io) { io(self.comm); }
};

using Commit = AboutComm<2>;
using SenderClosed = AboutComm<3>;    // follows a Withdraw for each unfinished send
using ReceiverClosed = AboutComm<4>;  // follows a Refuse for each unfinished receive that the sender may know of
// The receiver's process is exiting with the comm open and no receive posted. As after ReceiverClosed, each bulk send
// that is under way and was not refused has arrived, even if the network never confirms that.
using AllReceived = AboutComm<13>;

// ---- Matching. The n-th send with a tag meets the n-th buffer with that tag.

struct MessageId {
  uint64_t comm = 0;
  int32_t tag = 0;
  uint32_t ordinal = 0;  // that n

  static void fields(auto& self, auto& io) { io(self.comm, self.tag, self.ordinal); }
};

// Whether ordinal `a` comes before `b`, across the wrap too.
inline bool precedes(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) < 0; }

template <uint8_t Number>
struct AboutMessage {
  static constexpr uint8_t kType = commsType(Number);
  MessageId id;

  static void fields(auto& self, auto& io) { io(self.id); }
};

// Sender to receiver.
using Eager = AboutMessage<5>;     // the message follows
using Pulled = AboutMessage<6>;    // the message follows, in answer to a Pull
using Withdraw = AboutMessage<7>;  // cancels a send; follows the CloseLane of every lane on which a part may still land

// A message that cannot go eagerly, or that lacks the credit.
struct Announce {
  static constexpr uint8_t kType = commsType(8);
  MessageId id;
  uint32_t bytes = 0;
  bool bulk = false;  // it goes on the lanes, and so needs a Grant; otherwise a Pull

  static void fields(auto& self, auto& io) {
    io(self.id, self.bytes, self.bulk);
    io.require(self.bytes > 0 || !self.bulk);
  }
};

// Receiver to sender.
using Pull = AboutMessage<9>;  // a buffer waits for this small message

// The sender may fill this buffer. A body follows, which tells the bulk protocol how. A grant may come before its send,
// and is dropped if that goes eagerly.
struct Grant {
  static constexpr uint8_t kType = commsType(10);
  static constexpr size_t kMaxBodyBytes = 96;
  MessageId id;
  uint32_t capacity = 0;

  static void fields(auto& self, auto& io) { io(self.id, self.capacity); }
};

// The buffer is on a GPU, where an eager message needs a second transfer. So even a small message should use the grant.
struct GpuGrant : Grant {
  static constexpr uint8_t kType = commsType(14);
};

// Fails the send, or takes back the grant for it.
struct Refuse {
  static constexpr uint8_t kType = commsType(11);
  MessageId id;
  bool tooLarge = false;  // otherwise the receive has failed
  uint32_t capacity = 0;

  static void fields(auto& self, auto& io) { io(self.id, self.tooLarge, self.capacity); }
};

struct Credit {
  static constexpr uint8_t kType = commsType(12);
  uint64_t comm = 0;
  uint32_t cost = 0;  // of the eager messages that have left the receiver's buffers

  static void fields(auto& self, auto& io) { io(self.comm, self.cost); }
};

// Eager messages that have met no receive wait at the receiver, up to this cost per comm and per peer. Beyond it they
// are announced instead of held up, since a tag that runs ahead must not block the one that a grouped receive waits
// for.
inline constexpr size_t kCommWindow = size_t{1} << 20;
inline constexpr size_t kPeerWindow = size_t{32} << 20;
constexpr size_t eagerCost(size_t bytes) { return bytes + 512; }

}  // namespace weft::p2p
