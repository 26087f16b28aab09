// A receiver's requests. Their methods are in receiver.cc.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/static_vector.h"
#include "gpudirect/copier.h"
#include "p2p/bounce_buffers.h"
#include "p2p/bulk_protocol.h"
#include "p2p/wire.h"

namespace weft::p2p {

class Receiver;
struct Receive;

// A buffer only moves down this list, and from Receiving only to Done. Receiver::setState makes every move.
enum class BufferState : uint8_t {
  Unposted,
  Waiting,    // for its message; it may have been granted early
  Pulling,    // its small message was announced, and we have sent a Pull
  Receiving,  // its bulk message was announced, and the bulk protocol is filling it
  Copying,    // its small message is here, and on its way into GPU memory
  Done,       // finished or failed: nothing writes to it any more
};

// One buffer of a receive.
struct PostedBuffer final : base::Link<>, gpudirect::CopyObserver {
  explicit PostedBuffer(Receive& of) : receive(&of) {}

  // ---- For the bulk protocol.

  // Lets the sender start. The body goes to its BulkSender.
  template <class Body>
  void grant(const Body& body) {
    static_assert(sizeof body <= Grant::kMaxBodyBytes);
    std::array<std::byte, Grant::kMaxBodyBytes> encoded;
    sendGrant(std::span(encoded).first(base::encodeInto(encoded, body)));
  }
  // The whole message has landed, through these NICs.
  void finish(fabric::NicSet nics);
  // Nothing may land any more. This cancels the receive's other buffers.
  void fail(const base::SharedFault& fault);

  [[nodiscard]] bool isOnGpu() const { return mr != nullptr && mr->isOnGpu(); }
  [[nodiscard]] bool isPending() const { return state != BufferState::Unposted && state != BufferState::Done; }
  void onCopied(size_t nic) override;
  void onCopyFailed(const base::SharedFault& fault) override;

  Receive* receive;
  std::byte* data = nullptr;
  size_t capacity = 0;
  fabric::MrHandle* mr = nullptr;
  int tag = 0;
  uint32_t ordinal = 0;
  bool markedPolled = false;
  BufferState state = BufferState::Unposted;
  // Where the message goes: `data`, or a bounce buffer. Its size is the message's, or while it waits the most that
  // fits.
  fabric::LocalBuffer target;
  BulkRecv* bulk = nullptr;
  BounceBuffers::Buffer* bounce = nullptr;
  gpudirect::Copier::Copy* copy = nullptr;

 private:
  void sendGrant(std::span<const std::byte> body);
  [[gnu::noinline]] void sendGpuGrant(std::span<const std::byte> body);
};

struct Receive final : Request, base::Link<> {
  explicit Receive(Receiver& owner) : receiver(owner) {}

  Status test(bool& done, int* sizes) override;

  Receiver& receiver;
  size_t unfinished = 0;
  std::atomic<bool> hasEnded{false};  // finished or failed, for a reader without the lock
  link::Time postedAt{};
  base::SharedFault fault;
  base::StaticVector<PostedBuffer, kMaxGroup> buffers;
};

// A message that came before its buffer was posted.
struct UnexpectedMessage : base::Link<> {
  uint32_t ordinal = 0;
  size_t bytes = 0;
  link::Packet* payload = nullptr;  // null if it was only announced
  bool isBulk = false;
  bool withdrawn = false;
};

}  // namespace weft::p2p
