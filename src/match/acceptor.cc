#include "match/acceptor.h"

#include <algorithm>
#include <utility>

namespace weft::match {

Acceptor& Acceptor::open(Context& context, Owner owner) {
  uint64_t nonce = 0;
  while (nonce == 0 || context.listeners.contains(nonce)) nonce = context.hub.device().setup.entropy->next();
  auto* acceptor = new Acceptor(context, owner, nonce);
  context.listeners.emplace(nonce, acceptor);
  return *acceptor;
}

Status Acceptor::accept(RecvComm*& comm) {
  const Lock lock(context_.mutex);
  if (committed_.empty()) {
    context_.hub.pollSideChannel();
    context_.poll();
  }
  comm = committed_.popFront();

  if (comm == nullptr && connecting_.empty() && !fault_) warnOfLongWait();
  return comm == nullptr && fault_ && connecting_.empty() ? fault_->report() : Status::Ok;
}

void Acceptor::warnOfLongWait() {
  const link::Device& device = context_.hub.device();
  // Whoever has stopped asking for a while was not waiting.
  if (device.now() - std::exchange(lastPolledAt_, device.now()) > std::chrono::seconds(10))
    waitingSince_ = device.now();
  const link::Time waited = device.now() - waitingSince_;
  if (waited < std::max<link::Time>(device.setup.peerTimeout, std::chrono::minutes(1))) return;
  if (std::exchange(waitReported_, true)) return;
  base::warn(
      "still waiting after {:.0f} s for a rank to connect to TCP port {}. That rank is late, or has failed, or cannot "
      "reach this host; see the other ranks' logs",
      link::seconds(waited), device.card.sidePort);
}

void Acceptor::onSuitorFailed(const SharedFault& fault) {
  if (!fault_) fault_ = fault;
}

void Acceptor::close() {
  const Lock lock(context_.mutex);
  dispose();
}

void Acceptor::dispose() {
  while (Receiver* receiver = connecting_.front()) receiver->dispose();
  while (Receiver* receiver = committed_.front()) receiver->dispose();
  context_.listeners.erase(nonce_);
  delete this;
}

Acceptor* findListener(const Context& context, uint64_t nonce) {
  const auto found = context.listeners.find(nonce);
  return found != context.listeners.end() ? found->second : nullptr;
}

}  // namespace weft::match
