// What the protocols need from the machine besides the fabric: time, chance, and plain TCP.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/ip_address.h"
#include "fabric/fabric.h"
#include "weft/interface.h"

namespace weft::fabric {

// A span of time, or a point in time counted from some start.
using Time = std::chrono::nanoseconds;

inline double seconds(Time time) { return static_cast<double>(time.count()) * 1e-9; }

class Clock : public Interface {
 public:
  virtual Time now() = 0;  // never goes back
  // Quicker to read, but up to a few milliseconds behind.
  virtual Time roughNow() { return now(); }
};

class Entropy : public Interface {
 public:
  virtual uint64_t next() = 0;  // unguessable
};

using SocketId = uint64_t;  // never reused

struct BootstrapEvent {
  enum class Kind : uint8_t {
    Message,  // a hello on a socket that someone connected, or the reply on one that we connected
    Refused,  // nothing listens there; the socket is gone
    Lost,     // any other end, with `error` 0 for end of file; the socket is gone
  };

  Kind kind = Kind::Lost;
  SocketId socket = 0;
  int error = 0;
  std::vector<std::byte> message;
};

// The bootstrap sockets: TCP connections that each carry one hello and one reply, and then stay open so that their end
// is seen. An incoming socket stays unseen until it has delivered a whole hello. No call blocks.
class Bootstrap : public Interface {
 public:
  static constexpr size_t kMaxMessageBytes = 4096;

  // Where it listens: on each of these (at most kMaxNics), at one port.
  [[nodiscard]] virtual std::span<const Nic> interfaces() const = 0;
  [[nodiscard]] virtual uint16_t port() const = 0;

  // `from` indexes interfaces(); without it the kernel chooses. Every failure, even an immediate one, is an event.
  virtual SocketId connect(std::optional<size_t> from, const base::IpAddress& to, uint16_t port,
                           std::span<const std::byte> hello) = 0;
  // The address at the other end, if it is known.
  [[nodiscard]] virtual std::optional<base::IpAddress> peerOf(SocketId /*socket*/) const { return std::nullopt; }
  virtual void reply(SocketId socket, std::span<const std::byte> message) = 0;
  // A reply given before this is still sent. No event follows. Closing a socket that is gone does nothing.
  virtual void close(SocketId socket) = 0;
  virtual std::optional<BootstrapEvent> poll() = 0;
};

}  // namespace weft::fabric
