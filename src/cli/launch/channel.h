// Messages between two ranks over a stream socket. Only await() blocks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/launch/tcp.h"

namespace weft::cli {

struct Frame {
  // On the wire: the kind, the payload's length as four bytes with the lowest first, and the payload.
  enum class Kind : uint8_t { Hello = 0xd1, Welcome, Data, Heartbeat, Abort };

  Kind kind = Kind::Data;
  std::string payload;
};

class Channel {
 public:
  explicit Channel(Socket socket) : socket_(std::move(socket)) {}

  void queue(Frame::Kind kind, std::string_view payload = {});
  // Writes as much of the queue as the socket takes.
  void flush();
  void send(Frame::Kind kind, std::string_view payload = {});
  std::optional<Frame> receive();
  // Flushes and receives, and waits up to `limit` for that.
  std::optional<Frame> await(Seconds limit);
  // Tells the other side that nothing more will come.
  void finishSending();

  // Whether receive() has met the end of the stream, or something that is no frame.
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] bool flushed() const { return outgoing_.empty(); }
  // What to wait for once receive() has returned nothing.
  [[nodiscard]] pollfd event() const;

 private:
  bool readUpTo(size_t bytes);

  Socket socket_;
  std::string outgoing_;
  std::string incoming_;  // the start of one frame
  bool ended_ = false;
};

}  // namespace weft::cli
