// The bootstrap channel to one peer. It brings the peer's PeerInfo, and afterwards tells what libfabric cannot: when
// the socket ends we dial again, and a refusal means a dead process where silence means a cut cable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "link/device.h"

namespace weft::link {

// The bootstrap channel's encoding of a Hello or a Reply.
template <class Body>
std::vector<std::byte> encodeBootstrapMessage(const Preamble& preamble, const Body& body) {
  std::vector<std::byte> bytes(fabric::Bootstrap::kMaxMessageBytes);
  base::Writer writer(bytes);
  writer(preamble, body);
  bytes.resize(bytes.size() - writer.rest().size());
  return bytes;
}

class BootstrapConnection {
 public:
  BootstrapConnection(Device& device, uint64_t token) : device_(device), token_(token) {}
  BootstrapConnection(const BootstrapConnection&) = delete;
  BootstrapConnection& operator=(const BootstrapConnection&) = delete;
  ~BootstrapConnection();

  // Where to dial, and what to say there.
  void aim(const IpAddresses& addresses, uint16_t port, std::vector<std::byte> hello);
  // Dials, and dials again, for as long as there is no socket or the one we have is in `doubt`.
  void tick(bool doubt);

  // Keeps a socket that the peer dialled.
  void adopt(fabric::SocketId socket);
  // Keeps a socket that we dialled, and ends the other tries.
  void onWelcome(fabric::SocketId socket);
  // Both return the address that had been dialled on that socket, if we dialled it.
  std::optional<base::IpAddress> onRefused(fabric::SocketId socket);
  std::optional<base::IpAddress> onLost(fabric::SocketId socket, int error);

  [[nodiscard]] bool isDial(fabric::SocketId socket) const;
  [[nodiscard]] bool refusedEverywhere() const { return refusing_.size() == addresses_.size(); }
  [[nodiscard]] bool hasReached(const base::IpAddress& address) const { return reached_ == address; }
  // The addresses and what came of dialling them, for an error message.
  [[nodiscard]] std::string describeAttempts() const;

 private:
  struct Dial {
    fabric::SocketId socket;
    base::IpAddress address;
  };

  void dial(std::optional<size_t> from, const base::IpAddress& to);
  void dialLikeliest();
  void dialEverywhere();
  void hangUpDials();
  void close(fabric::SocketId socket);

  Device& device_;
  uint64_t token_;
  std::vector<base::IpAddress> addresses_;
  uint16_t port_ = 0;
  std::vector<std::byte> hello_;

  std::vector<fabric::SocketId> sockets_;
  std::optional<fabric::SocketId> ownSocket_;  // the one among them that we dialled
  std::vector<Dial> dials_;
  size_t attempts_ = 0;  // since there last was a good socket
  Time nextAttemptAt_{};
  std::vector<base::IpAddress> refusing_;
  std::optional<base::IpAddress> reached_;
  int lastError_ = 0;
};

}  // namespace weft::link
