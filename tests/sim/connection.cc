#include "sim/connection.h"

namespace weft::sim {

Connection::Connection(Cluster& cluster, size_t from, size_t to)
    : world(cluster.world), sendingHost(cluster.hosts[from]), receivingHost(cluster.hosts[to]) {
  acceptStatus = receivingHost.call([&] { return receivingHost.transport().listen(this, handle, listener); });
}

bool Connection::establish(Time limit) {
  const Time start = world.now();
  while (world.now() - start < limit && world.failure().empty()) {
    const bool connecting = sender == nullptr && connectStatus == Status::Ok && sendingHost.running();
    const bool accepting = receiver == nullptr && acceptStatus == Status::Ok && receivingHost.running();
    if (!connecting && !accepting) break;
    if (connecting)
      connectStatus = sendingHost.call([&] { return sendingHost.transport().connect(this, handle, sender); });
    if (accepting) acceptStatus = receivingHost.call([&] { return listener->accept(receiver); });
    world.runFor(50us + (world.now() - start) / 100);
  }
  return sender != nullptr && receiver != nullptr;
}

}  // namespace weft::sim
