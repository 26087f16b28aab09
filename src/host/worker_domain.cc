#include "host/worker_domain.h"

#include <algorithm>
#include <vector>

#include "base/try.h"
#include "host/deferred_region.h"
#include "host/worker.h"

namespace weft::host {
namespace {

using fabric::Buffer;
using fabric::Operation;
using fabric::PeerAddr;
using fabric::PostResult;
using Kind = Worker::Command::Kind;

class WorkerRegion final : public fabric::Region {
 public:
  WorkerRegion(Worker& worker, std::unique_ptr<fabric::Region> inner) : worker_(worker), inner_(std::move(inner)) {}
  ~WorkerRegion() override {
    const auto held = worker_.lock();
    inner_.reset();
  }

  [[nodiscard]] uint64_t key(size_t nic) const override { return inner_->key(nic); }
  [[nodiscard]] const fabric::Region* inner() const { return inner_.get(); }

 private:
  Worker& worker_;
  std::unique_ptr<fabric::Region> inner_;
};

class WorkerEndpoint final : public fabric::Endpoint {
 public:
  WorkerEndpoint(Worker& worker, std::unique_ptr<fabric::Endpoint> inner)
      : worker_(worker), inner_(std::move(inner)), needsRegions_(worker.inner().traits().needsLocalRegion) {
    outgoing_.endpoint = incoming_.endpoint = inner_.get();
  }

  ~WorkerEndpoint() override {
    const auto held = worker_.lock();
    worker_.cancel(outgoing_, std::nullopt);
    worker_.cancel(incoming_, std::nullopt);
    inner_.reset();
    worker_.drainInner();
  }

  [[nodiscard]] const fabric::Address& address() const override { return inner_->address(); }

  Result<PeerAddr> insertAddress(const fabric::Address& remote) override {
    const auto held = worker_.lock();
    peers_.push_back(WEFT_TRY(inner_->insertAddress(remote)));
    return peers_.back();
  }

  void removeAddress(PeerAddr peer) override {
    const auto found = std::find(peers_.begin(), peers_.end(), peer);
    if (found == peers_.end()) return;
    peers_.erase(found);
    const auto held = worker_.lock();
    if (std::find(peers_.begin(), peers_.end(), peer) == peers_.end()) worker_.cancel(outgoing_, peer);
    inner_->removeAddress(peer);
  }

  PostResult send(PeerAddr to, const Buffer& message, Operation& operation) override {
    return worker_.submit({Kind::Send, &outgoing_, &operation, unwrap(message), to, 0, {}});
  }
  PostResult receive(const Buffer& space, Operation& operation) override {
    return worker_.submit({Kind::Receive, &incoming_, &operation, unwrap(space), 0, 0, {}});
  }
  PostResult write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target,
                   Operation& operation) override {
    return worker_.submit({Kind::Write, &outgoing_, &operation, unwrap(source), to, 0, target});
  }
  PostResult writeStaged(PeerAddr to, Buffer source, fabric::WriteTarget target, Operation& operation) override {
    return worker_.submit({Kind::WriteStaged, &outgoing_, &operation, unwrap(source), to, 0, target});
  }
  PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) override {
    return worker_.submit({Kind::SendTagged, &outgoing_, &operation, unwrap(message), to, tag, {}});
  }
  PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) override {
    return worker_.submit({Kind::ReceiveTagged, &incoming_, &operation, unwrap(space), 0, tag, {}});
  }

 private:
  // Drops the region unless the provider needs it, so that it can be deregistered while the command is queued.
  [[nodiscard]] Buffer unwrap(const Buffer& buffer) const {
    const auto* region = needsRegions_ ? static_cast<const WorkerRegion*>(buffer.region) : nullptr;
    return {buffer.data, buffer.bytes, region != nullptr ? region->inner() : nullptr};
  }

  // Separate queues, so that a Busy send does not hold up a receive that the peer is waiting for.
  Worker::PostQueue outgoing_;
  Worker::PostQueue incoming_;
  Worker& worker_;
  std::unique_ptr<fabric::Endpoint> inner_;
  std::vector<PeerAddr> peers_;  // once per insertAddress
  bool needsRegions_;
};

class ThreadedDomain final : public WorkerDomain {
 public:
  ThreadedDomain(std::unique_ptr<fabric::Domain> inner, std::shared_ptr<CallerShare> share,
                 const NumaPlacement& placement)
      : worker_(std::move(inner), std::move(share), placement) {}

  Result<void> prepare() { return worker_.prepare(); }

  [[nodiscard]] const fabric::Traits& traits() const override { return worker_.inner().traits(); }
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return worker_.inner().nics(); }

  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t nic,
                                                         std::span<const fabric::Address> retired) override {
    WEFT_TRY(worker_.start());
    const auto held = worker_.lock();
    return std::make_unique<WorkerEndpoint>(worker_, WEFT_TRY(worker_.inner().openEndpoint(nic, retired)));
  }

  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory& memory, fabric::Access access,
                                                         uint64_t key) override {
    const auto held = worker_.lock();
    return std::make_unique<WorkerRegion>(worker_, WEFT_TRY(worker_.inner().registerMemory(memory, access, key)));
  }
  Result<std::unique_ptr<fabric::Region>> registerSoon(const Memory& memory, uint64_t key) override {
    return makeDeferredRegion(worker_, memory, key);
  }

  size_t poll(std::span<fabric::Completion> completions) override { return worker_.collect(completions); }
  void catchUp() override {
    const auto held = worker_.lock();
    worker_.drainInner();
  }
  void checkWrites(const fabric::WriteLocator* locator) override {
    const auto held = worker_.lock();
    worker_.checkWrites(locator);
  }
  void stop() override { worker_.stop(); }

 private:
  Worker worker_;
};

}  // namespace

Result<std::unique_ptr<WorkerDomain>> makeWorkerDomain(std::unique_ptr<fabric::Domain> inner,
                                                       std::shared_ptr<CallerShare> share,
                                                       const NumaPlacement& placement) {
  auto domain = std::make_unique<ThreadedDomain>(std::move(inner), std::move(share), placement);
  WEFT_TRY(domain->prepare());
  return domain;
}

}  // namespace weft::host
