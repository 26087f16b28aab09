// A sender's requests. Their methods are in sender.cc.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/fault.h"
#include "base/list.h"
#include "fabric/mr_cache.h"
#include "p2p/bulk_protocol.h"
#include "p2p/wire.h"

namespace weft::p2p {

class Sender;
struct OfComm;
struct WasPulled;

// A send that went eagerly, and so was done as soon as it was posted.
struct EagerSend final : Request, base::Link<> {
  EagerSend(Sender& owner, size_t size, uint64_t number) : sender(owner), bytes(size), sequence(number) {}

  Status test(bool& done, int* sizes) override;

  Sender& sender;
  size_t bytes;
  uint64_t sequence;  // on the control channel
};

// A send that was announced. While it is unfinished, it is in its tag's stream.
struct Send final : Request, base::Link<>, base::Link<OfComm>, base::Link<WasPulled> {
  explicit Send(Sender& owner) : sender(owner) {}

  Status test(bool& done, int* sizes) override;
  // For the bulk protocol: the message has been delivered.
  void finish();
  [[nodiscard]] bool unfinished() const { return Link<>::linked(); }

  Sender& sender;
  fabric::LocalBuffer source;  // without a registration only if the provider needs none
  int tag = 0;
  uint32_t ordinal = 0;
  bool isBulk = false;
  bool wasRegistered = false;         // `source` forgets its registration when the send ends
  std::atomic<bool> hasEnded{false};  // the opposite of unfinished(), for a reader without the lock
  bool hasArrived = false;            // the receiver has said so, though the protocol has not
  link::Time postedAt{};
  BulkSend* bulk = nullptr;  // once it is granted
  base::SharedFault fault;
};

// A grant that came before its send.
struct EarlyGrant : base::Link<> {
  uint32_t ordinal = 0;
  uint32_t capacity = 0;
  bool onGpu = false;
  size_t bodyBytes = 0;
  std::array<std::byte, Grant::kMaxBodyBytes> body;
};

}  // namespace weft::p2p
