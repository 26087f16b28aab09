// Exchanges PeerInfo with one peer: sends our Hello and reads the reply. PeerTable answers the Hellos of others.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "link/bootstrap/connection.h"
#include "link/bootstrap/listen_handle.h"
#include "link/liveness.h"

namespace weft::link {

class Handshake {
 public:
  Handshake(PeerBase& peer, BootstrapConnection& connection, Liveness& liveness, PeerInfo own, uint64_t remoteDevice)
      : peer_(peer), connection_(connection), liveness_(liveness), own_(std::move(own)), remoteDevice_(remoteDevice) {}

  [[nodiscard]] const PeerInfo& own() const { return own_; }
  // Null until a Hello or a reply has brought it. Afterwards only its ControlAddresses change.
  [[nodiscard]] const PeerInfo* remote() const { return remote_ ? &*remote_ : nullptr; }
  [[nodiscard]] uint64_t remoteDevice() const { return remoteDevice_; }
  // Only its host, until the handshake is over.
  [[nodiscard]] const stats::Identity& identity() const { return identity_; }
  [[nodiscard]] const std::string& address() const { return address_; }

  void start(const ListenHandle& target);
  // Later Hellos and replies carry them. That is how two devices find each other again if both have replaced their
  // control endpoints during an outage.
  void setControlAddresses(const ControlAddresses& addresses);
  void onHello(fabric::SocketId socket, const PeerInfo& info);
  void onEvent(const fabric::BootstrapEvent& event);

 private:
  void setTarget(const ListenHandle& target, uint64_t knownCookie);
  void aimAtRemote();
  void learn(const PeerInfo& info);
  void onReply(fabric::SocketId socket, std::span<const std::byte> message);
  void onRefused(fabric::SocketId socket);

  PeerBase& peer_;
  BootstrapConnection& connection_;
  Liveness& liveness_;
  PeerInfo own_;
  uint64_t remoteDevice_;
  std::optional<PeerInfo> remote_;
  stats::Identity identity_;
  std::string address_;
};

// Why the two devices cannot work together, if they cannot.
std::optional<Error> findMismatch(const PeerInfo& ours, const PeerInfo& theirs);

}  // namespace weft::link
