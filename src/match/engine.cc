#include "match/engine.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "match/acceptor.h"
#include "match/sender.h"
#include "match/session.h"

namespace weft::match {
namespace {

// A caller who goes on polling a failed connect sees the same error; one who comes back later tries afresh.
constexpr link::Time kFailureMemory = std::chrono::milliseconds(500);
// So that a caller who polls rarely still gets its error.
constexpr size_t kAttemptsAlwaysKept = 256;

class Engine final : public Transport, private link::Client {
 public:
  Engine(const link::Setup& setup, std::unique_ptr<Protocol> protocol)
      : protocol_(std::move(protocol)), context_(setup, protocol_->facts(), *this) {}

  ~Engine() override {
    while (!context_.listeners.empty()) context_.listeners.begin()->second->dispose();
    while (Conduit* conduit = context_.conduits.front()) conduit->dispose();
    context_.hub.shutDown();
  }

  Result<void> open() { return context_.hub.open(protocol_->facts().name); }

  Status listen(Owner owner, Handle& handle, Listener*& listener) override {
    const Lock lock(context_.mutex);
    Acceptor& acceptor = Acceptor::open(context_, owner);
    handle = context_.hub.handleFor(acceptor.nonce());
    listener = &acceptor;
    return Status::Ok;
  }

  Status connect(Owner owner, const Handle& handle, SendComm*& comm) override {
    comm = nullptr;
    const Lock lock(context_.mutex);
    context_.hub.pollSideChannel();
    context_.poll();
    sweepAttempts();
    const link::Time now = context_.hub.device().now();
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
    const Lock lock(context_.mutex);
    std::erase_if(attempts_, [&](const auto& attempt) {
      if (attempt.first.first == owner) attempt.second.sender->dispose();
      return attempt.first.first == owner;
    });
    std::vector<Acceptor*> abandoned;
    for (const auto& [nonce, listener] : context_.listeners) {
      if (listener->owner() == owner) abandoned.push_back(listener);
    }
    for (Acceptor* listener : abandoned) listener->dispose();
    context_.flusher.dropThoseOf(owner);
  }

  Status registerMemory(const Memory& memory, Registration*& registration) override {
    return context_.bindMemory(memory, registration);
  }
  void deregisterMemory(Registration* registration) override { context_.unbindMemory(registration, nullptr); }

  Status flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) override {
    return context_.flusher.flush(owner, buffers, request);
  }

  bool progress() override {
    const Lock lock(context_.mutex);
    return context_.poll();
  }

  Activity serve() override {
    if (context_.attendance.wasAttended(context_.mutex)) return Activity::Attended;
    const Lock lock(context_.mutex);
    sweepAttempts();
    return context_.drive() ? Activity::Moved : Activity::Idle;
  }

  bool drained() override {
    const Lock lock(context_.mutex);
    context_.drive();
    return context_.hub.drained();
  }

  Delivery delivery() override {
    const Lock lock(context_.mutex);
    if (context_.deliveries.check() == Delivery::Done) return Delivery::Done;
    context_.drive();
    return context_.deliveries.check();
  }

  bool hasUntendedRequests() override {
    const Lock lock(context_.mutex);
    return context_.conduits.find(std::mem_fn(&Conduit::hasUntendedRequests)) != nullptr;
  }

  void prepareToExit() override {
    const Lock lock(context_.mutex);
    for (Conduit& conduit : context_.conduits) conduit.handOverDelivery();
  }

  bool inUse() override {
    const Lock lock(context_.mutex);
    return !context_.conduits.empty() || !context_.listeners.empty();
  }

  void measure(stats::Device& into) override {
    const Lock lock(context_.mutex);
    context_.hub.measure(into);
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
    found->second.polledAt = context_.hub.device().now();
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
    const link::Time now = context_.hub.device().now();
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
    const Result<link::Invitation> invitation = link::decodeHandle(handle);
    if (!invitation) return failure(invitation.error());
    const Result<link::Peer*> peer = context_.hub.reach(*invitation);
    if (!peer) return failure(peer.error());
    return Sender::open(context_, sendPools_, static_cast<Session&>((*peer)->session()).partner(),
                        invitation->listener);
  }

  std::unique_ptr<link::Session> openSession(link::Peer& peer) override {
    return std::make_unique<Session>(context_, receivePools_, peer, *protocol_);
  }

  void onNotice(uint32_t notice, size_t nic) override { protocol_->onNotice(notice, nic); }

  void onTurnedAway(uint64_t nonce, const Error& error) override {
    if (Acceptor* listener = findListener(context_, nonce)) listener->onSuitorFailed(makeFault(error));
  }

  std::unique_ptr<Protocol> protocol_;
  SendPools sendPools_;
  ReceivePools receivePools_;
  Context context_;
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
  const bool workersFit = traits.cheapPorts && !traits.providerPicksKeys && setup.workers.size() <= link::kMaxWorkers;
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

}  // namespace weft::match
