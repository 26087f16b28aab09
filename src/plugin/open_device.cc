#include "plugin/open_device.h"

#include <utility>

#include "base/log.h"
#include "base/try.h"
#include "host/bootstrap.h"
#include "link/setup.h"
#include "rdma/protocol.h"
#include "sendrecv/protocol.h"
#include "stats/snapshot.h"

namespace weft::plugin {

Result<std::unique_ptr<OpenDevice>> OpenDevice::open(const Params& params) {
  const host::PreferredNode preferred(params.placement.node);  // for the queues and buffers of libfabric too
  auto device = std::make_unique<OpenDevice>();
  const auto share = std::make_shared<host::CallerShare>();
  for (size_t index = 0; index < params.workers; ++index) {
    auto inner = WEFT_TRY(params.provider.openDomain(params.device, ofi::WaitObject::Fd, params.standbys));
    device->workers_.push_back(WEFT_TRY(host::makeWorkerDomain(std::move(inner), share, params.placement)));
  }
  device->domain_ = WEFT_TRY(params.provider.openDomain(params.device, ofi::WaitObject::None, params.standbys));
  const auto& interfaces = params.provider.devices()[params.device].bootstrapInterfaces;
  device->bootstrap_ = WEFT_TRY(host::openBootstrap(interfaces, params.plan.bootstrapPorts, device->clock_));
  const link::Setup setup = device->makeSetup(params);
  const bool writes = params.plan.protocol == base::Protocol::Rdma;
  device->transport_ = WEFT_TRY(writes ? rdma::openTransport(setup) : sendrecv::openTransport(setup));
  if (setup.packing != base::Packing::Off) device->packingToLog_ = params.device;
  return device;
}

void OpenDevice::stopWorkers() {
  for (const auto& worker : workers_) worker->stop();
  logPacking();
}

void OpenDevice::logPacking() noexcept try {
  const std::optional<size_t> device = std::exchange(packingToLog_, std::nullopt);
  if (!device) return;
  stats::DeviceSnapshot snapshot;
  transport_->measure(snapshot);
  const stats::Traffic& traffic = snapshot.traffic;
  if (traffic.packed.bytes == 0) return;
  base::info("device {} sent {} bytes. Packing turned {} of them into {}, and so saved {}", *device, traffic.sent.bytes,
             traffic.packed.bytes, traffic.packed.wireBytes, traffic.packed.savedBytes());
} catch (const std::bad_alloc&) {
  // It is only a log line.
}

link::Setup OpenDevice::makeSetup(const Params& params) {
  link::Setup setup;
  setup.clock = &clock_;
  setup.entropy = &entropy_;
  setup.bootstrap = bootstrap_.get();
  setup.domain = domain_.get();
  for (const auto& worker : workers_) setup.workers.push_back(worker.get());
  setup.gpuDirect = params.gpuDirect;
  setup.cancellations = params.cancellations;
  setup.identity = params.identity;
  setup.peerTimeout = params.plan.peerTimeout;
  setup.eagerBytes = params.plan.eagerBytes;
  setup.lowLatencyBuffers = params.plan.lowLatencyBuffers;
  setup.ncclInputs = params.plan.ncclInputs;
  setup.packing = params.plan.packing;
  setup.sharesRegistrations = params.plan.sharesRegistrations;
  if (const int node = params.placement.node; node >= 0) {
    setup.placeBuffer = [node](std::span<std::byte> fresh) { host::placeOnNode(fresh, node); };
  }
  return setup;
}

}  // namespace weft::plugin
