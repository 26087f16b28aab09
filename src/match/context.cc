#include "match/context.h"

#include <utility>

namespace weft::match {

Conduit::Conduit(Context& context, Partner& partner, uint64_t id) : context_(context), partner_(&partner), id_(id) {
  context.conduits.pushBack(*this);
  partner.conduits.pushBack(*this);
  partner.peer.setInUse(true);
}

Conduit::~Conduit() { leavePartner(); }

void Conduit::leavePartner() {
  if (partner_ == nullptr) return;
  Link<OfPeer>::unlink();
  partner_->peer.setInUse(!partner_->conduits.empty());
  partner_ = nullptr;
}

void Conduit::onPeerFailed(const SharedFault& fault) {
  if (!fault_) fault_ = fault;
  endAllRequests(fault);
  leavePartner();
}

SharedFault Conduit::faultFor(Error error) {
  if (!lastFault_ || lastFault_->error().message != error.message) lastFault_ = makeFault(std::move(error));
  return lastFault_;
}

// A request that only overlaps the range, under a registration of its own, goes on: NCCL rounds the buffers of users
// to pages, so neighbours overlap.
bool Conduit::Sweep::hits(const Transfer& transfer) const {
  if (transfer.binding == &binding) return true;
  return wholeRange && transfer.bytes > 0 && binding.bytesFrom(transfer.data) >= transfer.bytes;
}

Status Conduit::bindMemory(const Memory& memory, Registration*& registration) {
  registration = nullptr;
  if (memory.kind != MemoryKind::Host) {
    return base::report(Status::InvalidArgument, "cannot register GPU memory: this device takes host memory only");
  }
  const Lock lock(context_.mutex);
  const Result<fabric::Binding*> binding = context_.registry.bind(memory);
  if (!binding) return base::report(binding.error());
  registration = *binding;
  return Status::Ok;
}

void Conduit::unbindMemory(Registration* registration) {
  const Lock lock(context_.mutex);
  fabric::Binding* binding = nullptr;
  if (!context_.resolve(registration, binding)) return static_cast<void>(reportForeignRegistration());
  if (binding == nullptr) return;

  const SharedFault fault = makeFault({Status::InvalidUsage, "a request's memory was deregistered before it finished"});
  endRequests({*binding, true}, fault);
  for (Conduit& other : context_.conduits) {
    if (!binding->hasUsers()) break;
    other.endRequests({*binding, false}, fault);
  }
  context_.hub.device().ports.recallStrays();
  context_.registry.unbind(*binding);
}

Status reportForeignRegistration() {
  return base::report(Status::InvalidArgument, "the memory handle was made by regMr on a comm of another device");
}

}  // namespace weft::match
