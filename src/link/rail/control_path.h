#pragma once

#include <memory>
#include <optional>

#include "link/control_endpoint.h"

namespace weft::link {

// How control packets travel on one rail: from an endpoint of ours to the peer's control endpoint.
class ControlPath {
 public:
  ControlPath() = default;
  ControlPath(const ControlPath&) = delete;
  ControlPath& operator=(const ControlPath&) = delete;
  ~ControlPath() { close(); }

  // With `checksumRail`, packets carry checksums and name that rail.
  Result<void> open(std::shared_ptr<TxEndpoint> tx, const fabric::Address& target, std::optional<uint8_t> checksumRail);
  void close();
  void markGone() const {
    if (tx_) tx_->endpoint->markGone(peerAddr_);
  }

  // False if the endpoint did not take the packet.
  bool send(Packet& packet, Time now);
  // For heartbeats on a dead rail, which never complete, and would fill a send queue that other peers need.
  bool sendUnlessOneIsPending(Packet& packet, Time now);
  [[nodiscard]] const TxEndpoint* tx() const { return tx_.get(); }
  [[nodiscard]] const base::Backoff& backoff() const { return backoff_; }
  // When the endpoint first took a packet on this path.
  [[nodiscard]] std::optional<Time> connectedAt() const { return connectedAt_; }

 private:
  bool post(Packet& packet, Time now);

  std::shared_ptr<TxEndpoint> tx_;
  fabric::PeerAddr peerAddr_ = 0;
  std::optional<uint8_t> checksumRail_;
  base::Backoff backoff_ = kPostBackoff;
  Packet* lastPacket_ = nullptr;  // we hold it, so a second holder means that its send is still pending
  std::optional<Time> connectedAt_;
};

}  // namespace weft::link
