#include "plugin/open_device.h"

#include <utility>

#include "host/bootstrap.h"
#include "link/setup.h"
#include "rdma/protocol.h"
#include "sendrecv/protocol.h"

namespace weft::plugin {
namespace {

template <class T>
Result<void> keep(Result<T> made, T& place) {
  if (!made) return failure(std::move(made.error()));
  place = std::move(*made);
  return {};
}

}  // namespace

Result<std::unique_ptr<OpenDevice>> OpenDevice::open(const Recipe& recipe) {
  const host::PreferredNode preferred(recipe.home.node);  // for the queues and buffers of libfabric too
  auto device = std::make_unique<OpenDevice>();
  Result<void> opened = device->openDomains(recipe);
  if (opened) opened = device->openSideNetwork(recipe);
  if (opened) opened = device->openTransport(recipe);
  if (!opened) return failure(std::move(opened.error()));
  return device;
}

void OpenDevice::stopWorkers() {
  for (const auto& worker : workers_) worker->stop();
}

Result<void> OpenDevice::openDomains(const Recipe& recipe) {
  for (size_t index = 0; index < recipe.workers; ++index) {
    auto inner = recipe.provider.openDomain(recipe.device, ofi::Waiting::OnDescriptor);
    if (!inner) return failure(std::move(inner.error()));
    auto worker = host::makeWorkerDomain(std::move(*inner), index, recipe.home);
    if (!worker) return failure(std::move(worker.error()));
    workers_.push_back(std::move(*worker));
  }
  return keep(recipe.provider.openDomain(recipe.device, ofi::Waiting::Never), domain_);
}

Result<void> OpenDevice::openSideNetwork(const Recipe& recipe) {
  const ofi::Device& device = recipe.provider.devices()[recipe.device];
  return keep(host::openBootstrap(device.bootstrapInterfaces, recipe.plan.bootstrapPorts, clock_), bootstrap_);
}

Result<void> OpenDevice::openTransport(const Recipe& recipe) {
  link::Setup setup;
  setup.clock = &clock_;
  setup.entropy = &entropy_;
  setup.bootstrap = bootstrap_.get();
  setup.domain = domain_.get();
  for (const auto& worker : workers_) setup.workers.push_back(worker.get());
  setup.gpuDirect = recipe.gpuDirect;
  setup.cancellations = recipe.cancellations;
  setup.hostName = recipe.hostName;
  setup.peerTimeout = recipe.plan.peerTimeout;
  setup.eagerBytes = recipe.plan.eagerBytes;
  setup.lowLatencyBuffers = recipe.plan.lowLatencyBuffers;
  setup.ncclInputs = recipe.plan.ncclInputs;
  setup.sharesRegistrations = recipe.plan.sharesRegistrations;
  if (const int node = recipe.home.node; node >= 0) {
    setup.placeBuffer = [node](std::span<std::byte> fresh) { host::placeOnNode(fresh, node); };
  }

  const bool writes = recipe.plan.protocol == base::Protocol::Rdma;
  return keep(writes ? rdma::openTransport(setup) : sendrecv::openTransport(setup), transport_);
}

}  // namespace weft::plugin
