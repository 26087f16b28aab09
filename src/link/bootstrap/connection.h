// The TCP connection to one peer. It carries the handshake, and afterwards tells what libfabric cannot: when the socket
// ends we connect again, and a refusal then means a dead process, where silence means a cut cable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "link/bootstrap/dial_plan.h"
#include "link/device_state.h"

namespace weft::link {

// `body` is a Hello or a HelloReply.
template <class Body>
std::vector<std::byte> encodeBootstrapMessage(const Preamble& preamble, const Body& body) {
  std::vector<std::byte> bytes(fabric::Bootstrap::kMaxMessageBytes);
  bytes.resize(base::encodeInto(bytes, preamble, body));
  return bytes;
}

class BootstrapConnection {
 public:
  BootstrapConnection(DeviceState& device, uint64_t cookie) : device_(device), cookie_(cookie) {}
  BootstrapConnection(const BootstrapConnection&) = delete;
  BootstrapConnection& operator=(const BootstrapConnection&) = delete;
  ~BootstrapConnection();

  // Where to connect, and what to send there.
  void setTarget(const IpAddresses& addresses, uint16_t port, std::vector<std::byte> hello);
  // Connects, again and again, for as long as there is no socket or the ones we have may be dead.
  // With `savesDescriptors`, on few paths at a time.
  void tick(bool socketsMayBeDead, bool savesDescriptors);

  // Keeps a socket on which the handshake has succeeded.
  void adopt(fabric::SocketId socket);
  // The same for one of our own attempts. The others end.
  void onAccepted(fabric::SocketId socket);
  // If the socket was an attempt of ours, both return the address that it was for.
  std::optional<base::IpAddress> onRefused(fabric::SocketId socket);
  std::optional<base::IpAddress> onLost(fabric::SocketId socket, int error);

  [[nodiscard]] bool isAttempt(fabric::SocketId socket) const;
  [[nodiscard]] bool refusedEverywhere() const { return refusing_.size() == addresses_.size(); }
  // Whether all those addresses have refused that are unlikely to be some other host's.
  [[nodiscard]] bool refusedWhereLikely() const;
  [[nodiscard]] bool isLikely(const base::IpAddress& address) const;
  [[nodiscard]] bool hasReached(const base::IpAddress& address) const { return reached_ && reached_->to == address; }
  // Whether the last socket has come to its end of file.
  [[nodiscard]] bool wasClosedByPeer() const { return sockets_.empty() && closedByPeer_; }
  // For an error message.
  [[nodiscard]] std::string describeAttempts() const;

 private:
  struct Attempt {
    fabric::SocketId socket;
    Dial dial;
  };

  [[nodiscard]] DialPlan plan() const { return {device_.setup.bootstrap->interfaces(), addresses_}; }
  void connect(std::optional<size_t> from, const base::IpAddress& to);
  void connectOnLikeliestPath();
  void connectOnAllPaths();
  void connectOnTwoPaths();
  void closeAttempts();
  void close(fabric::SocketId socket);

  DeviceState& device_;
  uint64_t cookie_;
  std::vector<base::IpAddress> addresses_;
  uint16_t port_ = 0;
  std::vector<std::byte> hello_;

  std::vector<fabric::SocketId> sockets_;
  std::optional<fabric::SocketId> ownSocket_;  // the one among them that we connected
  std::vector<Attempt> attempts_;
  size_t rounds_ = 0;  // of attempts, since there last was a good socket
  Time nextRoundAt_{};
  std::vector<base::IpAddress> refusing_;
  std::optional<Dial> reached_;
  int lastError_ = 0;
  bool closedByPeer_ = false;
};

}  // namespace weft::link
