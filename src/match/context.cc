#include "match/context.h"

#include <utility>

namespace weft::match {
namespace {

Result<Memory> locate(Memory memory, const fabric::GpuDirect& direct) {
  if (memory.kind == MemoryKind::Host) return memory;
  if (!direct.works()) {
    return failure(
        Status::InvalidArgument,
        base::format("cannot register GPU memory: this device takes only host memory, since {}", direct.obstacle));
  }
  if (!(memory.dmaBuf ? direct.byDmaBuf : direct.byPointer)) {
    return failure(Status::InvalidArgument,
                   base::format("cannot register GPU memory {}, since {}",
                                memory.dmaBuf ? "as a dma-buf" : "by its address", direct.obstacle));
  }
  if (memory.bytes == 0) return memory;
  const Result<int> gpu = direct.gpus->locate(memory.data);
  if (!gpu) return failure(gpu.error());
  memory.gpu = *gpu;
  return memory;
}

}  // namespace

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

// A request under another registration goes on: NCCL's registrations nest and overlap, and end independently.
bool Conduit::Sweep::hits(const Transfer& transfer) const {
  if (transfer.binding != nullptr) return transfer.binding == &binding;
  return wholeRange && transfer.bytes > 0 && binding.bytesFrom(transfer.data) >= transfer.bytes;
}

bool Conduit::hasUntendedRequests() const {
  return !takenOver_ && hasRequests() && context_.hub.device().now() - tendedAt_ >= base::kDeliveryGrace;
}

Status Conduit::report(const SharedFault& fault) {
  if (!takenOver_) return fault->report();
  keptFault_ = fault;
  return fault->error().status;
}

void Conduit::handOver() {
  const Lock lock(context_.mutex);
  takenOver_ = true;
}

bool Conduit::isOver() {
  const Lock lock(context_.mutex);
  return hasFailed();
}

Error Conduit::keptError() {
  const Lock lock(context_.mutex);
  if (!keptFault_) keptFault_ = fault_;
  return keptFault_ ? keptFault_->error() : Error{Status::InternalError, "a call was refused; see the warning above"};
}

Status Context::bindMemory(const Memory& memory, Registration*& registration) {
  registration = nullptr;
  const Result<Memory> located = locate(memory, hub.device().setup.gpuDirect);
  if (!located) return base::report(located.error());
  const Lock lock(mutex);
  const Result<fabric::Binding*> binding = registry.bind(*located);
  if (!binding) return base::report(binding.error());
  if ((*binding)->isOnGpu()) flusher.onRegistered(**binding);
  registration = *binding;
  return Status::Ok;
}

void Context::unbindMemory(Registration* registration, Conduit* through) {
  const Lock lock(mutex);
  fabric::Binding* binding = nullptr;
  if (!resolve(registration, binding)) return static_cast<void>(reportForeignRegistration());
  if (binding == nullptr) return;

  const SharedFault fault = makeFault({Status::InvalidUsage, "a request's memory was deregistered before it finished"});
  if (through != nullptr) through->endRequests({*binding, true}, fault);
  for (Conduit& other : conduits) {
    if (!binding->hasUsers()) break;
    other.endRequests({*binding, false}, fault);
  }
  if (binding->isOnGpu()) flusher.onDeregistered(*binding, fault);
  hub.device().ports.recallStrays();
  registry.unbind(*binding);
}

Status reportForeignRegistration() {
  return base::report(Status::InvalidArgument, "the memory handle was made by regMr on a comm of another device");
}

}  // namespace weft::match
