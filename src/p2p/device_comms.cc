#include "p2p/device_comms.h"

#include <utility>

namespace weft::p2p {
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

CommBase::CommBase(DeviceComms& device, Partner& partner, uint64_t id) : device_(device), partner_(&partner), id_(id) {
  device.comms.pushBack(*this);
  partner.comms.pushBack(*this);
  partner.peer.setInUse(true);
}

CommBase::~CommBase() { leavePartner(); }

void CommBase::leavePartner() {
  if (partner_ == nullptr) return;
  Link<OfPeer>::unlink();
  partner_->peer.setInUse(!partner_->comms.empty());
  partner_ = nullptr;
}

void CommBase::onPeerFailed(const SharedFault& fault) {
  if (!fault_) fault_ = fault;
  endAllRequests(fault);
  leavePartner();
}

SharedFault CommBase::faultFor(Error error) {
  if (!lastFault_ || lastFault_->error().message != error.message) lastFault_ = makeFault(std::move(error));
  return lastFault_;
}

// A request under another registration goes on: NCCL's registrations nest and overlap, and end independently.
bool CommBase::CancelFilter::hits(const Transfer& transfer) const {
  if (transfer.mr != nullptr) return transfer.mr == &mr;
  return wholeRange && transfer.bytes > 0 && mr.bytesFrom(transfer.data) >= transfer.bytes;
}

bool CommBase::hasUntendedRequests() const {
  return !passive_ && hasRequests() && device_.engine.device().now() - tendedAt_ >= base::kDeliveryGrace;
}

Status CommBase::report(const SharedFault& fault) {
  if (!passive_) return fault->report();
  keptFault_ = fault;
  return fault->error().status;
}

void CommBase::handOver() {
  const Lock lock(device_.mutex);
  passive_ = true;
}

bool CommBase::isOver() {
  const Lock lock(device_.mutex);
  return hasFailed();
}

Error CommBase::keptError() {
  const Lock lock(device_.mutex);
  if (!keptFault_) keptFault_ = fault_;
  return keptFault_ ? keptFault_->error() : Error{Status::InternalError, "a call was refused; see the warning above"};
}

Status DeviceComms::registerMemory(const Memory& memory, Registration*& registration) {
  registration = nullptr;
  const Result<Memory> located = locate(memory, engine.device().setup.gpuDirect);
  if (!located) return base::report(located.error());
  const Lock lock(mutex);
  const Result<fabric::MrHandle*> mr = mrCache.bind(*located);
  if (!mr) return base::report(mr.error());
  if ((*mr)->isOnGpu()) flusher.onRegistered(**mr);
  registration = *mr;
  return Status::Ok;
}

void DeviceComms::deregisterMemory(Registration* registration, CommBase* through) {
  const Lock lock(mutex);
  fabric::MrHandle* mr = nullptr;
  if (!resolve(registration, mr)) return static_cast<void>(reportForeignRegistration());
  if (mr == nullptr) return;

  const SharedFault fault = makeFault({Status::InvalidUsage, "a request's memory was deregistered before it finished"});
  if (through != nullptr) through->endRequests({*mr, true}, fault);
  for (CommBase& other : comms) {
    if (!mr->hasUsers()) break;
    other.endRequests({*mr, false}, fault);
  }
  if (mr->isOnGpu()) flusher.onDeregistered(*mr, fault);
  engine.device().endpoints.cancelOrphanedPosts();
  mrCache.unbind(*mr);
}

Status reportForeignRegistration() {
  return base::report(Status::InvalidArgument, "the memory handle was made by regMr on a comm of another device");
}

}  // namespace weft::p2p
