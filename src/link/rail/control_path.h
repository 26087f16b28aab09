#pragma once

#include <memory>
#include <optional>

#include "fabric/fabric.h"
#include "link/packet.h"
#include "link/timing.h"

namespace weft::link {

// An endpoint that control packets leave by. It closes when the last outlet lets go.
struct TxEndpoint {
  std::unique_ptr<fabric::Endpoint> endpoint;
  bool hasTaken = false;
  std::optional<Time> refusingSince{};  // everyone's packets
};

// The way out for one rail's control packets: an endpoint and a route to the peer's control endpoint.
class ControlPath {
 public:
  ControlPath() = default;
  ControlPath(const ControlPath&) = delete;
  ControlPath& operator=(const ControlPath&) = delete;
  ~ControlPath() { close(); }

  // An exit that nobody else uses gives a fresh connection.
  Result<void> open(std::shared_ptr<TxEndpoint> tx, const fabric::Address& target);
  void close();

  // False if the packet was not taken.
  bool send(Packet& packet, Time now);
  // The same, but not while the endpoint still holds an earlier probe. Those for a dead rail would fill a shared queue.
  bool sendProbe(Packet& packet, Time now);
  [[nodiscard]] const TxEndpoint* tx() const { return tx_.get(); }
  [[nodiscard]] const Backoff& backoff() const { return backoff_; }
  // When it first took a packet.
  [[nodiscard]] std::optional<Time> connectedAt() const { return connectedAt_; }

 private:
  std::shared_ptr<TxEndpoint> tx_;
  fabric::PeerAddr peerAddr_ = 0;
  Backoff backoff_;
  Packet* probe_ = nullptr;  // held, so that the endpoint's hold on it shows
  std::optional<Time> connectedAt_;
};

}  // namespace weft::link
