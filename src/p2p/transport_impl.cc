#include "p2p/transport_impl.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "p2p/listener_impl.h"
#include "p2p/peer_comms.h"
#include "p2p/sender.h"

namespace weft::p2p {
namespace {

// A caller who goes on polling a failed connect sees the same error; one who comes back later tries afresh.
constexpr link::Time kFailureMemory = std::chrono::milliseconds(500);
// So that a caller who polls rarely still gets its error.
constexpr size_t kAttemptsAlwaysKept = 256;

class Engine final : public Transport, private link::Client {
 public:
  Engine(const link::Setup& setup, std::unique_ptr<Protocol> protocol)
      : protocol_(std::move(protocol)), device_(setup, protocol_->facts(), *this) {}

  ~Engine() override {
    while (!device_.listeners.empty()) device_.listeners.begin()->second->dispose();
    while (CommBase* comm = device_.comms.front()) comm->dispose();
    device_.engine.shutDown();
  }

  Result<void> open() { return device_.engine.open(protocol_->facts().name); }

  Status listen(Owner owner, Handle& handle, Listener*& listener) override {
    const Lock lock(device_.mutex);
    ListenerImpl& opened = ListenerImpl::open(device_, owner);
    handle = device_.engine.handleFor(opened.nonce());
    listener = &opened;
    return Status::Ok;
  }

  Status connect(Owner owner, const Handle& handle, SendComm*& comm) override {
    comm = nullptr;
    const Lock lock(device_.mutex);
    device_.engine.pollBootstrap();
    device_.poll();
    sweepAttempts();
    const link::Time now = device_.engine.device().now();
    const Attempt attempt{owner, handle};
    if (lastFailure_ && lastFailure_->attempt == attempt && now - lastFailure_->polledAt < kFailureMemory) {
      lastFailure_->polledAt = now;
      return Status::RemoteError;
    }
    const Status status = advance(attempt, comm);
    if (status == Status::RemoteError) lastFailure_ = {attempt, now};
    return status;
  }

  void release(Owner owner) override {
    const Lock lock(device_.mutex);
    std::erase_if(attempts_, [&](const auto& attempt) {
      if (attempt.first.first == owner) attempt.second.sender->dispose();
      return attempt.first.first == owner;
    });
    std::vector<ListenerImpl*> abandoned;
    for (const auto& [nonce, listener] : device_.listeners) {
      if (listener->owner() == owner) abandoned.push_back(listener);
    }
    for (ListenerImpl* listener : abandoned) listener->dispose();
    device_.flusher.dropThoseOf(owner);
  }

  Status registerMemory(const Memory& memory, Registration*& registration) override {
    return device_.registerMemory(memory, registration);
  }
  void deregisterMemory(Registration* registration) override { device_.deregisterMemory(registration, nullptr); }

  Status flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) override {
    return device_.flusher.flush(owner, buffers, request);
  }

  bool progress() override {
    const Lock lock(device_.mutex);
    return device_.poll();
  }

  Activity progressInBackground() override {
    if (device_.pollTracker.callersArePolling(device_.mutex)) return Activity::CallersArePolling;
    const Lock lock(device_.mutex);
    sweepAttempts();
    return device_.drive() ? Activity::Moved : Activity::Idle;
  }

  bool drained() override {
    const Lock lock(device_.mutex);
    device_.drive();
    return device_.engine.drained();
  }

  Delivery delivery() override {
    const Lock lock(device_.mutex);
    if (device_.deliveries.check() == Delivery::Done) return Delivery::Done;
    device_.drive();
    return device_.deliveries.check();
  }

  bool hasUntendedRequests() override {
    const Lock lock(device_.mutex);
    return device_.comms.find(std::mem_fn(&CommBase::hasUntendedRequests)) != nullptr;
  }

  void prepareToExit() override {
    const Lock lock(device_.mutex);
    for (CommBase& comm : device_.comms) comm.handOverDelivery();
  }

  bool inUse() override {
    const Lock lock(device_.mutex);
    return !device_.comms.empty() || !device_.listeners.empty();
  }

  void measure(stats::Device& into) override {
    const Lock lock(device_.mutex);
    device_.engine.measure(into);
  }

 private:
  using Attempt = std::pair<Owner, Handle>;

  struct Progress {
    Sender* sender;
    link::Time polledAt;
  };

  struct Failure {
    Attempt attempt;
    link::Time polledAt;
  };

  Status advance(const Attempt& attempt, SendComm*& comm) {
    auto found = attempts_.find(attempt);
    if (found == attempts_.end()) {
      const Result<Sender*> sender = begin(attempt.second);
      if (!sender) return base::report(sender.error());
      found = attempts_.emplace(attempt, Progress{*sender, {}}).first;
    }
    found->second.polledAt = device_.engine.device().now();
    Sender& sender = *found->second.sender;
    bool connected = false;
    const Status status = sender.commit(connected);
    if (connected) comm = &sender;
    if (status != Status::Ok) sender.dispose();
    if (connected || status != Status::Ok) attempts_.erase(found);
    return status;
  }

  // NCCL abandons connects, and before v11 never says so. Those that have failed unseen go after a while.
  void sweepAttempts() {
    const link::Time now = device_.engine.device().now();
    if (attempts_.size() <= kAttemptsAlwaysKept || now - sweptAt_ < kFailureMemory) return;
    sweptAt_ = now;
    std::erase_if(attempts_, [&](const auto& attempt) {
      const auto& [sender, polledAt] = attempt.second;
      const bool abandoned = sender->hasFailed() && now - polledAt > kFailureMemory;
      if (abandoned) sender->dispose();
      return abandoned;
    });
  }

  Result<Sender*> begin(const Handle& handle) {
    const Result<link::ListenHandle> target = link::decodeHandle(handle);
    if (!target) return failure(target.error());
    const Result<link::Peer*> peer = device_.engine.reach(*target);
    if (!peer) return failure(peer.error());
    return Sender::open(device_, sendPools_, static_cast<Session&>((*peer)->session()).partner(), target->listener);
  }

  std::unique_ptr<link::Session> openSession(link::Peer& peer) override {
    return std::make_unique<Session>(device_, receivePools_, peer, *protocol_);
  }

  void onImmediate(uint32_t immediate, size_t nic) override { protocol_->onImmediate(immediate, nic); }

  void onTurnedAway(uint64_t nonce, const Error& error) override {
    if (ListenerImpl* listener = findListener(device_, nonce)) listener->onPeerFailed(makeFault(error));
  }

  std::unique_ptr<Protocol> protocol_;
  SendPools sendPools_;
  ReceivePools receivePools_;
  DeviceComms device_;
  std::map<Attempt, Progress> attempts_;
  link::Time sweptAt_{};
  std::optional<Failure> lastFailure_;
};

Result<void> validate(const link::Setup& setup) {
  const fabric::Traits& traits = setup.domain->traits();
  const size_t packetBytes = setup.packetBytes();
  if (setup.eagerBytes > link::kMaxEagerBytes || packetBytes > traits.maxSendBytes) {
    return failure(Status::InvalidUsage, base::format("provider {} sends at most {} bytes at once; Weft needs {}",
                                                      traits.provider, traits.maxSendBytes, packetBytes));
  }
  const bool workersFit =
      traits.cheapEndpoints && !traits.providerPicksKeys && setup.workers.size() <= link::kMaxWorkers;
  if (!setup.workers.empty() && !workersFit) {
    return failure(Status::InvalidUsage,
                   base::format("provider {} cannot be driven by {} workers", traits.provider, setup.workers.size()));
  }
  const bool gpusFit = traits.takesGpuMemory && setup.workers.empty() && setup.eagerBytes <= traits.maxBulkBytes;
  if (setup.gpuDirect.works() && !gpusFit) {
    return failure(Status::InternalError,
                   base::format("provider {} cannot serve GPU memory as it is set up", traits.provider));
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<Transport>> openEngine(const link::Setup& setup, std::unique_ptr<Protocol> protocol) {
  if (const Result<void> valid = validate(setup); !valid) return failure(valid.error());
  auto engine = std::make_unique<Engine>(setup, std::move(protocol));
  if (const Result<void> opened = engine->open(); !opened) return failure(opened.error());
  return std::unique_ptr<Transport>(std::move(engine));
}

}  // namespace weft::p2p
