#pragma once

#include "sim/scenario.h"

namespace weft::sim {

// Two hosts with `rails` links of 1 Gbit/s each, and one flow of equal messages from the first to the second.
inline Scenario streamOf(size_t messages, size_t bytes, size_t rails = 1, Protocol protocol = Protocol::Rdma) {
  Scenario scenario;
  for (HostPlan& host : scenario.hosts) {
    host.protocol = protocol;
    host.nics.clear();
    for (size_t rail = 0; rail < rails; ++rail) host.nics.push_back({rail, 1000, 1000, 10us});
  }
  FlowPlan& flow = scenario.flows.emplace_back();
  flow.receiver.host = 1;
  flow.groups.assign(messages, {MessagePlan{0, bytes, bytes}});
  return scenario;
}

}  // namespace weft::sim
