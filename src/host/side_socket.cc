#include "host/side_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "fabric/host.h"

namespace weft::host {
namespace {

// They differ because TCP can connect a socket to itself when the port that it dials is free.
using Magic = std::array<char, 6>;
constexpr Magic kGreetingMagic = {'w', 'e', 'f', 't', '?', '\n'};
constexpr Magic kReplyMagic = {'w', 'e', 'f', 't', '!', '\n'};
constexpr size_t kHeaderBytes = sizeof(Magic) + sizeof(uint16_t);

void setOption(int socket, int level, int name, int value) { setsockopt(socket, level, name, &value, sizeof value); }

// A host that vanished, or came back without the peer, would otherwise leave this socket open for ever.
void keepAlive(int socket) {
  constexpr int kIdleSeconds = 15;
  constexpr int kProbeSeconds = 5;
  constexpr int kProbes = 9;
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, kIdleSeconds);
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
  setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, kProbes);
}

bool mustWait(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

SideSocket::SideSocket(Descriptor socket, Role role) : socket_(std::move(socket)), role_(role) {
  keepAlive(descriptor());
  setOption(descriptor(), IPPROTO_TCP, TCP_NODELAY, 1);
}

void SideSocket::queue(std::span<const std::byte> message) {
  for (const char c : role_ == Role::Dialled ? kGreetingMagic : kReplyMagic)
    output_.push_back(static_cast<std::byte>(c));
  output_.push_back(static_cast<std::byte>(message.size()));
  output_.push_back(static_cast<std::byte>(message.size() >> 8));
  output_.insert(output_.end(), message.begin(), message.end());
}

int SideSocket::flush() {
  if (output_.empty()) return 0;
  const ssize_t sent = send(descriptor(), output_.data(), output_.size(), MSG_NOSIGNAL);
  if (sent < 0) return mustWait(errno) ? 0 : errno;
  output_ = {output_.begin() + sent, output_.end()};
  return 0;
}

// The size of the frame as far as it is known; null if what has come so far cannot begin one.
std::optional<size_t> SideSocket::expectedBytes() const {
  const Magic& magic = role_ == Role::Dialled ? kReplyMagic : kGreetingMagic;
  if (input_.empty()) return kHeaderBytes;
  if (received_ || std::memcmp(input_.data(), magic.data(), std::min(input_.size(), magic.size())) != 0) {
    return std::nullopt;
  }
  if (input_.size() < kHeaderBytes) return kHeaderBytes;
  const size_t length =
      std::to_integer<size_t>(input_[sizeof magic]) | std::to_integer<size_t>(input_[sizeof magic + 1]) << 8;
  if (length > fabric::Bootstrap::kMaxMessageBytes) return std::nullopt;
  return kHeaderBytes + length;
}

SideSocket::Reading SideSocket::read() {
  std::array<std::byte, fabric::Bootstrap::kMaxMessageBytes> chunk;
  for (;;) {
    const std::optional<size_t> expected = expectedBytes();
    if (!expected) return {std::nullopt, EPROTO};
    if (input_.size() == *expected) break;
    const ssize_t count = recv(descriptor(), chunk.data(), *expected - input_.size(), 0);
    if (count < 0 && mustWait(errno)) return {};
    if (count <= 0) return {std::nullopt, count == 0 ? 0 : errno};
    input_.insert(input_.end(), chunk.begin(), chunk.begin() + count);
  }
  received_ = true;
  const std::vector<std::byte> frame = std::exchange(input_, {});
  return {std::vector<std::byte>(frame.begin() + kHeaderBytes, frame.end()), std::nullopt};
}

}  // namespace weft::host
