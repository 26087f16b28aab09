// The few socket operations that bring ranks together. All sockets are non-blocking.
#pragma once

#include <poll.h>

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "cli/clock.h"
#include "cli/launch/address.h"
#include "weft/status.h"

namespace weft::cli {

// Owns a descriptor. Unlike host::Descriptor it stays open across fork, which local ranks depend on.
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  [[nodiscard]] int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_ = -1;
};

// Between this process and a child.
struct SocketPair {
  Socket near;
  Socket far;
};
Result<SocketPair> makeSocketPair(int type);

// Listens at exactly that address if it is an IP address or localhost. Otherwise listens on all interfaces, because a
// host often resolves its own name to a loopback address. Port 0 takes a free one.
Result<Socket> listenAt(const Address& address);
uint16_t portOf(const Socket& listener);
// An empty socket if nobody is waiting.
Result<Socket> acceptFrom(const Socket& listener);

// Tries each address of the host once, for at most `limit` each.
Result<Socket> dial(const std::string& host, uint16_t port, Seconds limit);

// Whether any of them became ready within `limit`.
bool awaitAny(std::span<pollfd> events, Seconds limit);
bool await(pollfd event, Seconds limit);

}  // namespace weft::cli
