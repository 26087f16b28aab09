#include "match/acceptor.h"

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
  return comm == nullptr && fault_ && connecting_.empty() ? fault_->report() : Status::Ok;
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
