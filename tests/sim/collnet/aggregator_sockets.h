// The plain TCP between ranks and the listening ports of aggregators. A host's address is its number.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "coll/rank/setup.h"
#include "sim/cluster.h"

namespace weft::sim {

class AggregatorSockets {
 public:
  // `resetChance` is that of an idle socket being reset in any 20 ms while both its hosts live, as by a firewall.
  explicit AggregatorSockets(Cluster& cluster, double resetChance = 0) : cluster_(cluster), resetChance_(resetChance) {}

  static coll::AggregatorInfo addressOf(size_t host);
  std::unique_ptr<fabric::Bootstrap> open(size_t host, bool listens);
  [[nodiscard]] size_t resets() const { return resets_; }

 private:
  class HostEnd;
  using Inbox = std::deque<fabric::BootstrapEvent>;

  struct Socket {
    size_t from;
    size_t to;
    std::weak_ptr<Inbox> clientInbox;
    std::weak_ptr<Inbox> listenerInbox{};
    bool closed = false;     // by the aggregator
    bool abandoned = false;  // by the rank
  };

  void deliverRequest(fabric::SocketId id, std::vector<std::byte> greeting);
  void deliverToClient(fabric::BootstrapEvent event);
  void pollForEnd(fabric::SocketId id);
  void whenConnected(const Socket& socket, Action action);

  Cluster& cluster_;
  double resetChance_;
  size_t resets_ = 0;
  std::deque<Socket> byId_;
  std::map<size_t, std::weak_ptr<Inbox>> listeners_;
};

}  // namespace weft::sim
