#include "sim/flow.h"

namespace weft::sim {

Flow::Flow(Cluster& cluster, const FlowPlan& flowPlan, size_t number) : plan(flowPlan), name(number), groupStarts{0} {
  constexpr size_t kNamesPerFlow = 10'000;
  for (const std::vector<MessagePlan>& group : plan.groups) {
    for (const MessagePlan& message : group) {
      messages.push_back({message, name * kNamesPerFlow + messages.size(), groupStarts.size() - 1});
      hasOversize = hasOversize || message.bytes > message.room;
    }
    groupStarts.push_back(messages.size());
  }
  Arena& sources = cluster.hosts[plan.sender.host].arena();
  Arena& targets = cluster.hosts[plan.receiver.host].arena();
  for (Message& each : messages)
    each.source = &sources.allocate(each.plan.bytes, each.name, each.plan.bytes, false, plan.content);
  for (Message& each : messages)
    each.target = &targets.allocate(each.plan.room, each.name, each.plan.bytes, true, plan.content);
  if (!cluster.wire.traits().takesGpuMemory) return;
  for (Message& each : messages) {
    each.source->gpu = each.plan.sourceGpu;
    each.target->gpu = each.plan.targetGpu;
  }
}

}  // namespace weft::sim
