#pragma once

#include <optional>
#include <vector>

#include "sim/fault_injector.h"

namespace weft::sim {

struct Message {
  MessagePlan plan;
  size_t name = 0;  // its number in the trace
  size_t group = 0;
  Block* source = nullptr;
  Block* target = nullptr;
  bool posted = false;
  bool reportedSent = false;
  bool received = false;
};

// The true state of one connection, against which its two callers check the transport's answers.
struct Flow {
  Flow(Cluster& cluster, const FlowPlan& flowPlan, size_t number);

  const FlowPlan& plan;
  size_t name;
  std::vector<Message> messages;    // group by group
  std::vector<size_t> groupStarts;  // and one past the last
  bool hasOversize = false;
  std::optional<Handle> handle;
  bool connected = false;
  bool senderLeft = false;
  bool receiverLeft = false;
  size_t groupsReceived = 0;

  [[nodiscard]] size_t groups() const { return plan.groups.size(); }
  std::span<Message> group(size_t index) {
    return std::span(messages).subspan(groupStarts[index], groupStarts[index + 1] - groupStarts[index]);
  }
  [[nodiscard]] std::span<const Message> group(size_t index) const {
    return std::span(messages).subspan(groupStarts[index], groupStarts[index + 1] - groupStarts[index]);
  }
};

}  // namespace weft::sim
