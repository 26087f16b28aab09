// A two-way connection, made of a send comm and a receive comm. It carries shards, and control messages, which it
// queues and buffers itself.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "coll/wire.h"
#include "fabric/host.h"
#include "p2p/registered_buffer.h"

namespace weft::coll {

using fabric::seconds;
using fabric::Time;

enum class TransferState : uint8_t { Pending, Done, Failed };

// A send or receive that, unlike a Request, may be tested again after it has finished. Its Connection must outlive it.
struct Transfer {
  TransferState state = TransferState::Done;
  Request* request = nullptr;
  Comm* comm = nullptr;
};

// The caller must drive the transport. Destroying a connection cancels its transfers, so their buffers may be freed.
class Connection {
 public:
  Connection(Transport& transport, size_t controlBytes);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // These three are for the Connector. `detach` may be called only right after a control message has been received.
  void connect(const Handle& to, const Hello& hello);
  void attach(RecvComm& in);
  RecvComm& detach() { return *std::exchange(in_, nullptr); }

  // Goes on connecting, and sends queued control messages.
  void progress();

  [[nodiscard]] bool ready() const { return out_ != nullptr && in_ != nullptr; }
  // The first failure. Control messages that were sent before it can still be received.
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }
  void setError(Error error);

  template <class Message>
  void sendControl(const Message& message) {
    controlQueue_.push_back(encode(Message::kType, message));
    progress();
  }
  // The next control message, valid until the next call.
  std::optional<std::span<const std::byte>> receiveControl();
  // The same, but empty if that message is not a Message.
  template <class Message>
  std::optional<Message> receiveControl() {
    return decode<Message>(receiveControl().value_or(std::span<const std::byte>()));
  }
  // The other end has closed, but its last control message is a bulk one whose completion has not been read yet.
  [[nodiscard]] bool awaitsLastMessage() const {
    return controlReceive_.state == TransferState::Pending && in_ != nullptr && in_->hasEnded();
  }
  // Sends what is queued, and discards what arrives, since the other end may be draining too. True when all has left.
  bool drain();
  // Drains, then calls closeSend. True once the other end has closed too, and so has read all that it ever will.
  bool shutDown();
  // Closes the send comm, which fails the other end's receives.
  void closeSend();

  // These two need a connection that is ready.
  Transfer send(Tag tag, const Extent& source);
  Transfer receive(std::span<const ReceiveBuffer> buffers);
  // Stores `sizes` only in the call that finds the transfer done.
  TransferState test(Transfer& transfer, int* sizes = nullptr);

 private:
  void postControlReceive();
  Transfer track(Comm& comm, Status status, Request* request);

  Transport& transport_;
  std::optional<Handle> connectingTo_;
  size_t controlBytes_;
  std::unique_ptr<p2p::RegisteredBuffer> controlBuffers_;  // for one message going out, then for one coming in
  SendComm* out_ = nullptr;
  RecvComm* in_ = nullptr;
  std::deque<std::vector<std::byte>> controlQueue_;
  Transfer controlSend_;
  Transfer controlReceive_;
  std::optional<Error> error_;
};

}  // namespace weft::coll
