// What a protocol supplies: a way to move a bulk message, one that is large or lies on a GPU, once it has met its
// buffer. The protocol reports back through Send::finish and PostedBuffer's grant, finish and fail.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "link/progress_engine.h"

namespace weft::p2p {

struct PostedBuffer;
struct Send;

// The protocol's state for one send. It is gone once it has finished or been cancelled.
class BulkSend : public Interface {
 public:
  virtual void start() = 0;
  // On return the source is read no more, and each lane on which a part of it may still land has its CloseLane queued.
  virtual void cancel() = 0;
};

// Whether the sender may be using a buffer's grant. If not, cancelling needs no fence.
enum class SenderMayWrite : bool { No, Yes };

// The protocol's state for one receive buffer. It is gone once it has finished, failed or been cancelled.
class BulkRecv : public Interface {
 public:
  // The message has not been announced, and may yet go eagerly. A protocol that can grant now saves a round trip.
  virtual void grantEarly() = 0;
  // The message has been announced, and the buffer's target has its size. This may finish the buffer.
  virtual void expect() = 0;
  // On return nothing more lands in the buffer. If the sender may write, a Refuse must be queued before the next poll.
  virtual void cancel(SenderMayWrite mayWrite) = 0;
};

class BulkSender : public Interface {
 public:
  // A bulk message is being announced, so a lane will be needed.
  virtual void prepare() = 0;
  // Null if the body is malformed.
  virtual BulkSend* makeSend(Send& send, std::span<const std::byte> grantBody) = 0;
};

class BulkReceiver : public Interface {
 public:
  virtual BulkRecv& makeRecv(PostedBuffer& buffer) = 0;
};

// The protocol's state for one peer, which owns both.
struct BulkClients {
  BulkSender& sender;
  BulkReceiver& receiver;
};

// The protocol's state for one device.
class BulkProtocol : public Interface {
 public:
  virtual BulkClients addClients(link::Peer& peer) = 0;

  link::ProtocolInfo info;
  size_t maxMessageBytes = kMaxMessageBytes;
  std::optional<uint32_t> ignoredImmediate;  // for a protocol that writes: immediate data that means nothing to it
};

}  // namespace weft::p2p
