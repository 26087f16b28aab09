#pragma once

#include "sim/caller.h"

namespace weft::sim {

// Listens, accepts, and posts a flow's groups in order.
class Receiver final : public Caller {
 public:
  using Caller::Caller;

 private:
  bool establish() override;
  bool postNext() override;
  [[nodiscard]] bool postedAll() const override { return nextGroup_ == flow_.groups(); }
  void verify(std::span<Message> messages) override;
  Status flush(std::span<Message> messages, Request*& request) override;
  void leave() override;
  [[nodiscard]] Block& blockOf(const Message& message) const override { return *message.target; }

  void listen();
  bool mayNeverAccept();

  Listener* listener_ = nullptr;
  RecvComm* recvComm_ = nullptr;
  size_t nextGroup_ = 0;
};

}  // namespace weft::sim
