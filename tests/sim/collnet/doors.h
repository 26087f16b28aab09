// The plain TCP between ranks and the doors of aggregators. A host's address is its number.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "coll/setup.h"
#include "sim/cluster.h"

namespace weft::sim {

class Doors {
 public:
  explicit Doors(Cluster& cluster) : cluster_(cluster) {}

  static coll::Site siteOf(size_t host);
  std::unique_ptr<fabric::Bootstrap> open(size_t host, bool listens);

 private:
  class End;
  using Inbox = std::deque<fabric::BootstrapEvent>;

  struct Call {
    size_t from;
    size_t to;
    std::weak_ptr<Inbox> dialler;
  };

  void knock(fabric::SocketId socket, std::vector<std::byte> greeting);
  void answer(fabric::BootstrapEvent event);
  void watch(fabric::SocketId socket);
  void whenConnected(const Call& call, Action action);

  Cluster& cluster_;
  std::deque<Call> calls_;  // by socket
  std::map<size_t, std::weak_ptr<Inbox>> listeners_;
};

}  // namespace weft::sim
