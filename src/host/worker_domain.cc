#include "host/worker_domain.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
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

class WorkerPort final : public fabric::Endpoint {
 public:
  WorkerPort(Worker& worker, std::unique_ptr<fabric::Endpoint> inner)
      : worker_(worker), inner_(std::move(inner)), needsRegions_(worker.inner().traits().needsLocalRegion) {
    outgoing_.port = incoming_.port = inner_.get();
  }

  ~WorkerPort() override {
    const auto held = worker_.lock();
    worker_.cancel(outgoing_, std::nullopt);
    worker_.cancel(incoming_, std::nullopt);
    inner_.reset();
    worker_.drainInner();
  }

  [[nodiscard]] const fabric::Address& address() const override { return inner_->address(); }

  Result<PeerAddr> insertAddress(const fabric::Address& remote) override {
    const auto held = worker_.lock();
    Result<PeerAddr> route = inner_->insertAddress(remote);
    if (route) routes_.push_back(*route);
    return route;
  }

  void removeAddress(PeerAddr route) override {
    const auto found = std::find(routes_.begin(), routes_.end(), route);
    if (found == routes_.end()) return;
    routes_.erase(found);
    const auto held = worker_.lock();
    if (std::find(routes_.begin(), routes_.end(), route) == routes_.end()) worker_.cancel(outgoing_, route);
    inner_->removeAddress(route);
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
  PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) override {
    return worker_.submit({Kind::SendTagged, &outgoing_, &operation, unwrap(message), to, tag, {}});
  }
  PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) override {
    return worker_.submit({Kind::ReceiveTagged, &incoming_, &operation, unwrap(space), 0, tag, {}});
  }

 private:
  // A region that the provider does not need is left out, so that it may die while the command waits.
  [[nodiscard]] Buffer unwrap(const Buffer& buffer) const {
    const auto* region = needsRegions_ ? static_cast<const WorkerRegion*>(buffer.region) : nullptr;
    return {buffer.data, buffer.bytes, region != nullptr ? region->inner() : nullptr};
  }

  // Apart, so that a send that waits for the peer does not hold up a receive that the peer waits for.
  Worker::Line outgoing_;
  Worker::Line incoming_;
  Worker& worker_;
  std::unique_ptr<fabric::Endpoint> inner_;
  std::vector<PeerAddr> routes_;  // once per insertAddress
  bool needsRegions_;
};

class ThreadedDomain final : public WorkerDomain {
 public:
  ThreadedDomain(std::unique_ptr<fabric::Domain> inner, size_t index, const NumaHome& home)
      : worker_(std::move(inner), base::format("weft-worker-{}", index), home) {}

  Result<void> prepare() { return worker_.prepare(); }

  [[nodiscard]] const fabric::Traits& traits() const override { return worker_.inner().traits(); }
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return worker_.inner().nics(); }

  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t nic,
                                                         std::span<const fabric::Address> retired) override {
    if (auto started = worker_.start(); !started) return failure(started.error());
    const auto held = worker_.lock();
    auto port = worker_.inner().openEndpoint(nic, retired);
    if (!port) return port;
    return std::make_unique<WorkerPort>(worker_, std::move(*port));
  }

  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory& memory, fabric::Access access,
                                                         uint64_t key) override {
    const auto held = worker_.lock();
    auto region = worker_.inner().registerMemory(memory, access, key);
    if (!region) return region;
    return std::make_unique<WorkerRegion>(worker_, std::move(*region));
  }

  size_t poll(std::span<fabric::Completion> completions) override { return worker_.collect(completions); }
  void catchUp() override {
    const auto held = worker_.lock();
    worker_.drainInner();
  }
  void stop() override { worker_.stop(); }

 private:
  Worker worker_;
};

}  // namespace

Result<std::unique_ptr<WorkerDomain>> makeWorkerDomain(std::unique_ptr<fabric::Domain> inner, size_t index,
                                                       const NumaHome& home) {
  auto domain = std::make_unique<ThreadedDomain>(std::move(inner), index, home);
  if (auto prepared = domain->prepare(); !prepared) return failure(prepared.error());
  return domain;
}

}  // namespace weft::host
