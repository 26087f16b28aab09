// Non-blocking TCP with length-framed messages, for the plugin's bootstrap and for the ranks of the weft tool.
// An `int` result is an errno value, or 0.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/socket_address.h"
#include "host/descriptor.h"

namespace weft::host {

// On failure these two return an empty descriptor, and set errno.
Descriptor openTcpSocket(int family);
Descriptor acceptFrom(const Descriptor& listener);

void setOption(const Descriptor& socket, int level, int name, int value);
int listenOn(const Descriptor& socket, const base::SocketAddress& address);
int startConnecting(const Descriptor& socket, const base::SocketAddress& address);

// On the wire, a frame is a tag, the payload's length in little-endian order, and the payload.
struct FrameFormat {
  std::span<const std::string_view> tags;  // those that may arrive, all of one length
  size_t lengthBytes = 0;
  size_t maxPayloadBytes = 0;
};

struct Frame {
  std::string_view tag;  // one of FrameFormat::tags
  std::string payload;
};

class FramedSocket {
 public:
  FramedSocket(Descriptor socket, const FrameFormat& format);

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  [[nodiscard]] bool hasOutput() const { return !output_.empty(); }
  // Set once receive() has met the end: 0 for end of file, EPROTO for bytes that are no valid frame, or another errno.
  [[nodiscard]] std::optional<int> end() const { return end_; }

  void queue(std::string_view tag, std::string_view payload = {});
  // Writes as much of the queue as the kernel takes. An error, such as a failed connect, discards the queue, but
  // frames that have arrived can still be received.
  int flush();
  int send(std::string_view tag, std::string_view payload = {});
  std::optional<Frame> receive();
  // From now on, any byte that arrives is EPROTO.
  void refuseMoreFrames() { refusing_ = true; }

 private:
  bool readUpTo(size_t bytes);

  Descriptor socket_;
  FrameFormat format_;
  std::string input_;  // the start of one frame
  std::string output_;
  std::optional<int> end_;
  bool refusing_ = false;
};

}  // namespace weft::host
