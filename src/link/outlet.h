#pragma once

#include <memory>
#include <optional>

#include "fabric/fabric.h"
#include "link/packet.h"
#include "link/timing.h"

namespace weft::link {

// The way out for one rail's control packets: a port and a route to the peer's control port.
class Outlet {
 public:
  Outlet() = default;
  Outlet(const Outlet&) = delete;
  Outlet& operator=(const Outlet&) = delete;
  ~Outlet() { close(); }

  // Sends through a port that others use too.
  Result<void> open(fabric::Port& shared, const fabric::Address& target);
  // Sends through a port of its own, and so over a fresh connection.
  Result<void> open(std::unique_ptr<fabric::Port> own, const fabric::Address& target);
  void close();

  // False if the packet was not taken.
  bool send(Packet& packet, Time now);
  [[nodiscard]] const Backoff& backoff() const { return backoff_; }
  // When it first took a packet.
  [[nodiscard]] std::optional<Time> connectedAt() const { return connectedAt_; }

 private:
  std::unique_ptr<fabric::Port> own_;
  fabric::Port* port_ = nullptr;
  fabric::Route route_ = 0;
  Backoff backoff_;
  std::optional<Time> connectedAt_;
};

}  // namespace weft::link
