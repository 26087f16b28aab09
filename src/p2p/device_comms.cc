#include "p2p/device_comms.h"

#include <new>

#include "base/try.h"
#include "p2p/comm_base.h"

namespace weft::p2p {
namespace {

// Below this, going past the caches gains nothing.
constexpr size_t kLeastStreamedBytes = size_t{8} * 1024;

Result<Memory> locate(Memory memory, const fabric::GpuDirect& direct) {
  if (memory.kind == MemoryKind::Host) return memory;
  if (!direct.works()) {
    return fail(Status::InvalidArgument, "cannot register GPU memory: this device takes only host memory, since {}",
                direct.obstacle);
  }
  if (!(memory.dmaBuf ? direct.byDmaBuf : direct.byPointer)) {
    return fail(Status::InvalidArgument, "cannot register GPU memory {}, since {}",
                memory.dmaBuf ? "as a dma-buf" : "by its address", direct.obstacle);
  }
  if (memory.bytes > 0) memory.gpu = WEFT_TRY(direct.gpus->locate(memory.data));
  return memory;
}

// A new one, so that it is logged again. Destructors deregister, so this must not throw.
base::SharedFault deregistrationFault(const base::SharedFault& spare) noexcept try {
  return base::makeFault(spare->error());
} catch (const std::bad_alloc&) {
  return spare;
}

}  // namespace

DeviceComms::DeviceComms(const link::Setup& setup, const BulkProtocol& protocol, link::DeviceClient& client)
    : engine(setup, protocol.info, client),
      localRdma(engine, protocol.ignoredImmediate ? fabric::Access::Local : fabric::Access::RemoteRead),
      copier(localRdma, protocol.ignoredImmediate),
      eagerBytes(setup.eagerBytes),
      mediumAbove(setup.workers.empty() ? SIZE_MAX : eagerBytes / 2),
      streamedFrom(engine.traits().cpuCopies ? kLeastStreamedBytes : SIZE_MAX),
      maxMessageBytes(protocol.maxMessageBytes) {}

ListenerImpl* DeviceComms::findListener(uint64_t id) const {
  const auto found = listeners.find(id);
  return found != listeners.end() ? found->second : nullptr;
}

void DeviceComms::measure(stats::DeviceSnapshot& into) const {
  engine.measure(into);
  waits.measure(into.waits, engine.now());
}

Status DeviceComms::registerMemory(const Memory& memory, Registration*& registration) {
  registration = nullptr;
  const Result<Memory> located = locate(memory, engine.setup().gpuDirect);
  if (!located) return base::report(located.error());
  const Lock lock(engine.mutex());
  const Result<fabric::MrHandle*> mr = engine.mrCache().acquire(*located);
  if (!mr) return base::report(mr.error());
  if ((*mr)->isOnGpu()) flusher.onRegistered(**mr);
  registration = *mr;
  return Status::Ok;
}

void DeviceComms::deregisterMemory(Registration* registration, CommBase* through) {
  const Lock lock(engine.mutex());
  fabric::MrHandle* mr = nullptr;
  if (engine.mrCache().resolve(registration, mr) != Status::Ok || mr == nullptr) return;
  const auto isSlow = [&](const CommBase& comm) { return comm.isSlowToCancel(mr); };
  while (engine.traits().closesLate && mr->hasUsers() && comms.find(isSlow) != nullptr) engine.pollAndYield();

  const base::SharedFault fault = deregistrationFault(deregistered);
  if (through != nullptr) through->cancelRequests({*mr, true}, fault);
  for (CommBase& other : comms) {
    if (!mr->hasUsers()) break;
    other.cancelRequests({*mr, false}, fault);
  }
  if (mr->isOnGpu()) flusher.onDeregistered(*mr, fault);
  engine.deregister(*mr);
  // A cancelled request may have further buffers, in other registrations. It has ended only once those are free too.
  while (through != nullptr && through->hasHeldBuffers()) engine.pollAndYield();
}

}  // namespace weft::p2p
