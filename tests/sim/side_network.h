#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "fabric/host.h"
#include "sim/network.h"

namespace weft::sim {

class SideNetwork;

// The TCP sockets of all hosts.
class Switchboard {
 public:
  Switchboard(World& world, Network& network) : world_(world), network_(network) {}

 private:
  friend class SideNetwork;

  struct Socket {
    fabric::SocketId id = 0;
    SideNetwork* owner = nullptr;
    const Link* near = nullptr;
    const Link* far = nullptr;
    Socket* peer = nullptr;
    bool open = true;     // to the network
    bool closed = false;  // by its owner
    bool seen = false;    // by its owner
    bool mayReply = false;
    std::deque<fabric::SideEvent> outgoing;
  };

  Socket& create(SideNetwork& owner, const Link* near, const Link* far);
  void whenConnected(const Socket& socket, Action action);
  void answer(Socket& dialler, uint16_t port, const std::vector<std::byte>& greeting);
  void send(Socket& socket, fabric::SideEvent event);
  void flush(Socket& socket);
  void hand(Socket& socket, fabric::SideEvent event);

  World& world_;
  Network& network_;
  std::vector<SideNetwork*> hosts_;
  std::deque<Socket> sockets_;  // by id, less one
};

// The simulated fabric::SideNetwork of one host.
class SideNetwork final : public fabric::SideNetwork {
 public:
  SideNetwork(Switchboard& switchboard, size_t host);

  [[nodiscard]] std::span<const fabric::Nic> interfaces() const override { return interfaces_; }
  [[nodiscard]] uint16_t port() const override { return static_cast<uint16_t>(40'000 + host_); }
  fabric::SocketId dial(std::optional<size_t> from, const base::IpAddress& to, uint16_t port,
                        std::span<const std::byte> greeting) override;
  void reply(fabric::SocketId socket, std::span<const std::byte> message) override;
  void close(fabric::SocketId socket) override;
  std::optional<fabric::SideEvent> poll() override;

  void resetAll();
  void shutDown();
  void addBlackouts(int count) { blackouts_ += count; }
  [[nodiscard]] bool blackedOut() const { return blackouts_ > 0; }
  [[nodiscard]] size_t openSockets() const;

 private:
  friend class Switchboard;

  const Link* sourceFor(std::optional<size_t> from, const Link* target);
  Switchboard::Socket* own(fabric::SocketId socket);

  Switchboard& switchboard_;
  World& world_;
  size_t host_;
  std::vector<fabric::Nic> interfaces_;
  std::deque<fabric::SideEvent> events_;
  bool listening_ = true;
  int blackouts_ = 0;
};

}  // namespace weft::sim
