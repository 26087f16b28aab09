#pragma once

#include <vector>

#include "sim/caller.h"

namespace weft::sim {

// Sends each tag's messages in order, and lets any tag run ahead of the others by up to a window of groups.
class Sender final : public Caller {
 public:
  using Caller::Caller;

 private:
  bool establish() override;
  bool postNext() override;
  [[nodiscard]] bool postedAll() const override { return oldestUnposted_ == flow_.messages.size(); }
  void verify(std::span<Message> messages) override { messages[0].reportedSent = true; }
  void leave() override;
  [[nodiscard]] Block& blockOf(const Message& message) const override { return *message.source; }

  Message* choose();

  SendComm* sendComm_ = nullptr;
  size_t oldestUnposted_ = 0;
};

}  // namespace weft::sim
