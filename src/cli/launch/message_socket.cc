#include "cli/launch/message_socket.h"

#include <unistd.h>

#include <algorithm>
#include <array>

namespace weft::cli {
namespace {

constexpr std::array kTags{kHelloFrame, kWelcomeFrame, kDataFrame, kHeartbeatFrame, kAbortFrame};
constexpr host::FrameFormat kFormat{kTags, sizeof(uint32_t), size_t{1} << 20};

}  // namespace

MessageSocket::MessageSocket(host::Descriptor socket) : FramedSocket(std::move(socket), kFormat) {}

std::optional<host::Frame> MessageSocket::await(Seconds limit) {
  for (const Stopwatch waited;; cli::await(event(), limit - waited.elapsed())) {
    flush();
    std::optional<host::Frame> frame = receive();
    if (frame || end() || waited.elapsed() >= limit) return frame;
  }
}

pollfd MessageSocket::event() const {
  return {descriptor(), static_cast<short>(hasOutput() ? POLLIN | POLLOUT : POLLIN), 0};
}

bool awaitAny(std::span<pollfd> events, Seconds limit) {
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(std::max(limit, Seconds::zero()));
  return poll(events.data(), events.size(), static_cast<int>(milliseconds.count())) > 0;
}

std::string readLine(int descriptor, Seconds limit) {
  const Stopwatch waited;
  std::string line;
  for (char next = 0; await({descriptor, POLLIN, 0}, limit - waited.elapsed()) && read(descriptor, &next, 1) == 1;) {
    if (next == '\n') return line;
    line += next;
  }
  return {};
}

}  // namespace weft::cli
