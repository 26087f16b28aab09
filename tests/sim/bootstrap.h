#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "fabric/host.h"
#include "sim/network.h"

namespace weft::sim {

class Bootstrap;

// The TCP sockets of all hosts.
class TcpNetwork {
 public:
  TcpNetwork(World& world, Network& network) : world_(world), network_(network) {}

 private:
  friend class Bootstrap;

  struct Socket {
    fabric::SocketId id = 0;
    Bootstrap* owner = nullptr;
    const Link* near = nullptr;
    const Link* far = nullptr;
    Socket* peer = nullptr;
    bool open = true;     // to the network
    bool closed = false;  // by its owner
    bool seen = false;    // by its owner
    bool mayReply = false;
    std::deque<fabric::BootstrapEvent> outgoing;
  };

  Socket& create(Bootstrap& owner, const Link* near, const Link* far);
  void whenConnected(const Socket& socket, Action action);
  void answer(Socket& client, uint16_t port, const std::vector<std::byte>& hello);
  void send(Socket& socket, fabric::BootstrapEvent event);
  void flush(Socket& socket);
  void deliver(Socket& socket, fabric::BootstrapEvent event);

  World& world_;
  Network& network_;
  std::vector<Bootstrap*> hosts_;
  std::deque<Socket> sockets_;  // by id, less one
};

// The simulated fabric::Bootstrap of one host.
class Bootstrap final : public fabric::Bootstrap {
 public:
  Bootstrap(TcpNetwork& tcpNetwork, size_t host);

  [[nodiscard]] std::span<const fabric::Nic> interfaces() const override { return interfaces_; }
  [[nodiscard]] uint16_t port() const override { return static_cast<uint16_t>(40'000 + host_); }
  fabric::SocketId connect(std::optional<size_t> from, const base::IpAddress& to, uint16_t port,
                           std::span<const std::byte> hello) override;
  void reply(fabric::SocketId socket, std::span<const std::byte> message) override;
  void close(fabric::SocketId socket) override;
  std::optional<fabric::BootstrapEvent> poll() override;

  void resetAll();
  void shutDown();
  void addBlackouts(int count) { blackouts_ += count; }
  [[nodiscard]] bool blackedOut() const { return blackouts_ > 0; }
  [[nodiscard]] size_t openSockets() const;

 private:
  friend class TcpNetwork;

  const Link* sourceFor(std::optional<size_t> from, const Link* target);
  TcpNetwork::Socket* own(fabric::SocketId socket);

  TcpNetwork& tcpNetwork_;
  World& world_;
  size_t host_;
  std::vector<fabric::Nic> interfaces_;
  std::deque<fabric::BootstrapEvent> events_;
  bool listening_ = true;
  int blackouts_ = 0;
};

}  // namespace weft::sim
