#pragma once

#include <memory>
#include <optional>

#include "fabric/fabric.h"
#include "link/packet.h"
#include "link/timing.h"

namespace weft::link {

// A port that control packets leave by. It closes when the last outlet lets go.
struct Exit {
  std::unique_ptr<fabric::Port> port;
  bool hasTaken = false;
  std::optional<Time> refusingSince{};  // everyone's packets
};

// The way out for one rail's control packets: a port and a route to the peer's control port.
class Outlet {
 public:
  Outlet() = default;
  Outlet(const Outlet&) = delete;
  Outlet& operator=(const Outlet&) = delete;
  ~Outlet() { close(); }

  // An exit that nobody else uses gives a fresh connection.
  Result<void> open(std::shared_ptr<Exit> exit, const fabric::Address& target);
  void close();

  // False if the packet was not taken.
  bool send(Packet& packet, Time now);
  // The same, but not while the port still holds an earlier probe. Those for a dead rail would fill a shared queue.
  bool sendProbe(Packet& packet, Time now);
  [[nodiscard]] const Exit* exit() const { return exit_.get(); }
  [[nodiscard]] const Backoff& backoff() const { return backoff_; }
  // When it first took a packet.
  [[nodiscard]] std::optional<Time> connectedAt() const { return connectedAt_; }

 private:
  std::shared_ptr<Exit> exit_;
  fabric::Route route_ = 0;
  Backoff backoff_;
  Packet* probe_ = nullptr;  // held, so that the port's hold on it shows
  std::optional<Time> connectedAt_;
};

}  // namespace weft::link
