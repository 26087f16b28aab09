// Connecting by hand, for tests that drive the transport themselves.
#pragma once

#include "sim/cluster.h"

namespace weft::sim {

struct Connection {
  // Listens at `to`.
  Connection(Cluster& cluster, size_t from, size_t to);

  // Polls both ends until each has its comm or an error, or `limit` has passed. True if both have their comms.
  bool establish(Time limit = 10s);

  World& world;
  Host& sendingHost;
  Host& receivingHost;
  Handle handle{};
  Listener* listener = nullptr;
  SendComm* sender = nullptr;
  RecvComm* receiver = nullptr;
  Status connectStatus = Status::Ok;
  Status acceptStatus = Status::Ok;
};

}  // namespace weft::sim
