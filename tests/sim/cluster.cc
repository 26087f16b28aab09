#include "sim/cluster.h"

namespace weft::sim {
namespace {

size_t memoryFor(const Scenario& scenario, size_t host) {
  size_t bytes = scenario.hosts[host].extraMemoryBytes;
  for (const FlowPlan& flow : scenario.flows) {
    for (const std::vector<MessagePlan>& group : flow.groups) {
      for (const MessagePlan& message : group) {
        if (flow.sender.host == host) bytes += message.bytes + Arena::kMaxGapBytes;
        if (flow.receiver.host == host) bytes += message.room + Arena::kMaxGapBytes;
      }
    }
  }
  return bytes;
}

}  // namespace

Cluster::Cluster(const Scenario& scenario, bool tracing)
    : world(scenario.seed, tracing),
      network(world, scenario),
      wire(world, network, scenario),
      tcpNetwork(world, network) {
  for (const HostPlan& plan : scenario.hosts) {
    hosts.emplace_back(wire, tcpNetwork, hosts.size(), plan, memoryFor(scenario, hosts.size()));
  }
}

Cluster::~Cluster() {
  for (Host& host : hosts) host.tearDown();
  base::setLogSink(nullptr);
}

}  // namespace weft::sim
