#include "p2p/transport_impl.h"

#include <functional>
#include <utility>
#include <vector>

#include "base/try.h"
#include "p2p/listener_impl.h"
#include "p2p/pending_connects.h"

namespace weft::p2p {
namespace {

class TransportImpl final : public Transport, private link::DeviceClient {
 public:
  TransportImpl(const link::Setup& setup, std::unique_ptr<BulkProtocol> protocol)
      : protocol_(std::move(protocol)), device_(setup, *protocol_, *this) {}

  ~TransportImpl() override {
    while (!device_.listeners.empty()) device_.listeners.begin()->second->destroy();
    while (CommBase* comm = device_.comms.front()) comm->destroy();
    engine_.shutDown();
  }

  Result<void> open() { return engine_.open(); }

  Status listen(Owner owner, Handle& handle, Listener*& listener) override {
    const Lock lock(engine_.mutex());
    ListenerImpl& opened = ListenerImpl::open(device_, owner);
    handle = engine_.handleFor(opened.id());
    listener = &opened;
    return Status::Ok;
  }

  Status connect(Owner owner, const Handle& handle, SendComm*& comm) override {
    const Lock lock(engine_.mutex());
    return connects_.connect(owner, handle, comm);
  }

  void release(Owner owner) override {
    const Lock lock(engine_.mutex());
    connects_.release(owner);
    std::vector<ListenerImpl*> abandoned;
    for (const auto& [id, listener] : device_.listeners) {
      if (listener->owner() == owner) abandoned.push_back(listener);
    }
    for (ListenerImpl* listener : abandoned) listener->destroy();
    device_.flusher.dropFlushesOf(owner);
  }

  Status registerMemory(const Memory& memory, Registration*& registration) override {
    return device_.registerMemory(memory, registration);
  }
  void deregisterMemory(Registration* registration) override { device_.deregisterMemory(registration, nullptr); }

  Status flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) override {
    return device_.flusher.flush(owner, buffers, request);
  }

  bool progress() override {
    const Lock lock(engine_.mutex());
    return engine_.poll();
  }

  void progressInTurn() override {
    if (!engine_.anotherThreadPolls(watch_)) progress();
  }

  [[nodiscard]] uint64_t passiveReceivesEnded() const override {
    return device_.passiveReceivesEnded.load(std::memory_order_acquire);
  }

  Activity progressInBackground() override {
    if (engine_.callersArePolling()) return Activity::CallersArePolling;
    const Lock lock(engine_.mutex());
    connects_.dropAbandoned();
    return engine_.drive() ? Activity::Moved : Activity::Idle;
  }

  bool drained() override {
    const Lock lock(engine_.mutex());
    engine_.drive();
    return engine_.drained();
  }

  Delivery delivery() override {
    const Lock lock(engine_.mutex());
    if (device_.deliveries.check() == Delivery::Done) return Delivery::Done;
    engine_.drive();
    return device_.deliveries.check();
  }

  bool hasUntendedRequests() override {
    const Lock lock(engine_.mutex());
    return device_.comms.find(std::mem_fn(&CommBase::hasUntendedRequests)) != nullptr;
  }

  void warnOfUndelivered() override {
    const Lock lock(engine_.mutex());
    device_.deliveries.warnOfUndelivered();
  }

  void prepareToExit() override {
    const Lock lock(engine_.mutex());
    for (CommBase& comm : device_.comms) comm.prepareToExit();
    engine_.acknowledgeAllSoon();
  }

  bool inUse() override {
    const Lock lock(engine_.mutex());
    return !device_.comms.empty() || !device_.listeners.empty();
  }

  void measure(stats::DeviceSnapshot& into) override {
    const Lock lock(engine_.mutex());
    device_.measure(into);
  }

 private:
  void addClients(link::Peer& peer) override {
    peer.addClient<PeerComms>(link::Addressee::Comms, device_, protocol_->addClients(peer));
  }

  void onMismatch(uint64_t id, const Error& error) override {
    if (ListenerImpl* listener = device_.findListener(id)) listener->onPeerFailed(base::makeFault(error));
  }

  std::unique_ptr<BulkProtocol> protocol_;
  DeviceComms device_;
  link::ProgressEngine& engine_ = device_.engine;
  PendingConnects connects_{device_};
  base::PollerTurns::Watch watch_;
};

Result<void> validate(const link::Setup& setup) {
  const fabric::Traits& traits = setup.domain->traits();
  const size_t packetBytes = setup.packetBytes();
  if (setup.eagerBytes > link::kMaxEagerBytes || packetBytes > traits.maxSendBytes) {
    return fail(Status::InvalidUsage, "provider {} sends at most {} bytes at once; Weft needs {}", traits.provider,
                traits.maxSendBytes, packetBytes);
  }
  const bool workersFit =
      traits.cheapEndpoints && !traits.providerPicksKeys && setup.workers.size() <= link::kMaxWorkers;
  if (!setup.workers.empty() && !workersFit) {
    return fail(Status::InvalidUsage, "provider {} cannot be driven by {} workers", traits.provider,
                setup.workers.size());
  }
  const bool gpusFit = traits.takesGpuMemory && setup.workers.empty() && setup.eagerBytes <= traits.maxBulkBytes;
  if (setup.gpuDirect.works() && !gpusFit) {
    return fail(Status::InternalError, "provider {} cannot serve GPU memory as it is set up", traits.provider);
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup, std::unique_ptr<BulkProtocol> protocol) {
  WEFT_TRY(validate(setup));
  auto transport = std::make_unique<TransportImpl>(setup, std::move(protocol));
  WEFT_TRY(transport->open());
  return std::unique_ptr<Transport>(std::move(transport));
}

}  // namespace weft::p2p
