#pragma once

#include <deque>

#include "sim/host.h"

namespace weft::sim {

// A scenario's hosts on their network, with nothing yet to do and nothing broken.
struct Cluster {
  explicit Cluster(const Scenario& scenario, bool tracing = false);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  World world;
  Network network;
  Wire wire;
  TcpNetwork tcpNetwork;
  std::deque<Host> hosts;
};

}  // namespace weft::sim
