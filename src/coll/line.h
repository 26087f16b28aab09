// A two-way connection, made of two comms. It carries notes, which it queues and buffers itself, and shards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "coll/block.h"
#include "coll/wire.h"
#include "weft/transport.h"

namespace weft::coll {

enum class Progress : uint8_t { Pending, Done, Failed };

// A request that can be asked again after it has finished. It means nothing once its line is gone.
struct Transfer {
  Progress progress = Progress::Done;
  Request* request = nullptr;
  Comm* comm = nullptr;
};

// Nothing here drives the network. Destroying a line ends its transfers and lets go of their buffers.
class Line {
 public:
  // Connects to `to` and says `hello` there. The switchboard supplies the comm that leads back.
  Line(Transport& transport, const Handle& to, const Hello& hello, size_t noteBytes);
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  ~Line();

  void attach(RecvComm& in);
  // Connects, and sends what is queued.
  void advance();

  [[nodiscard]] bool ready() const { return out_ != nullptr && in_ != nullptr; }
  // The first failure. Notes that were sent before it can still be heard.
  [[nodiscard]] const std::optional<Error>& fault() const { return fault_; }
  void fail(Error error);

  template <class Message>
  void tell(const Message& message) {
    outbox_.push_back(encode(Message::kType, message));
    advance();
  }
  // The next note, valid until the next call.
  std::optional<std::span<const std::byte>> hear();
  // Sends what is queued, and drops what comes, since the other end may be waiting likewise. True when all has left.
  bool windDown();
  // Winds down and hangs up. True once the other end has hung up too, and so has heard all that it is going to.
  bool part();
  // Closes our direction, which fails the other end's receives.
  void hangUp();

  // These need a line that is ready.
  Transfer send(Tag tag, const Extent& source);
  Transfer receive(std::span<const ReceiveBuffer> group);
  // Stores `sizes` only at the call that finds the transfer done.
  Progress check(Transfer& transfer, int* sizes = nullptr);

 private:
  void connect();
  void flush();
  void expectNote();
  Transfer track(Comm& comm, Status status, Request* request);

  Transport& transport_;
  std::optional<Handle> dialling_;
  size_t noteBytes_;
  std::unique_ptr<Block> notes_;  // the one going out, then the one coming in
  SendComm* out_ = nullptr;
  RecvComm* in_ = nullptr;
  std::deque<std::vector<std::byte>> outbox_;
  Transfer told_;
  Transfer heard_;
  std::optional<Error> fault_;
};

}  // namespace weft::coll
