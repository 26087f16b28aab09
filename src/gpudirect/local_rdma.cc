#include "gpudirect/local_rdma.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace weft::p2p {
namespace {

using link::Time;
using namespace std::chrono_literals;

constexpr size_t kMostPostedErrands = 128;  // per NIC
// Both double with each fault.
constexpr Time kFirstErrandPatience = 300ms;
constexpr Time kFirstErrandPause = 1ms;
constexpr Time kShortestErrandTimeout = 10s;

}  // namespace

void LocalRdma::Attempt::complete(const fabric::Completion& completion) {
  LocalRdma& localRdma = *way.owner;
  if (op != nullptr) localRdma.onCompletion(way, *op, completion.error);
  localRdma.attempts_.destroy(*this);
}

LocalRdma::LocalRdma(link::Device& device, fabric::Access stagingAccess)
    : device_(device), staging_(device.setup, device.keys, stagingAccess) {
  for (size_t nic = 0; nic < pairs_.size(); ++nic) {
    pairs_[nic].owner = this;
    pairs_[nic].nic = nic;
  }
}

void LocalRdma::start(LocalOp& op) {
  op.startedAt_ = device_.clock.refresh();
  if (unfinished_++ == 0) progressAt_ = op.startedAt_;
  waiting_.pushBack(op);
  tryToPost(op);
}

void LocalRdma::cancel(LocalOp& op) {
  if (op.attempt_ != nullptr) close(op.attempt_->way);
  op.unlink();
  if (--unfinished_ > 0) return;
  for (EndpointPair& way : pairs_) way.backoff.reset();
}

void LocalRdma::service() {
  for (EndpointPair& way : pairs_) {
    if (way.postedCount > 0 && device_.now() - way.progressAt > patienceWith(way)) onFault(way, "it does not answer");
  }
  // A fault only adds to the end of the list.
  for (LocalOp* op = waiting_.front(); op != nullptr;) {
    LocalOp* next = waiting_.after(*op);
    tryToPost(*op);
    op = next;
  }
  giveUpIfStuck();
}

void LocalRdma::tryToPost(LocalOp& op) try {
  const Time now = device_.now();
  EndpointPair& way = pairs_[op.nic.value_or(preferredNic_)];
  if (now < way.reopenAt || !way.backoff.due(now) || way.postedCount == kMostPostedErrands) {
    return;
  }
  if (!way.origin) {
    if (const Result<void> opened = open(way); !opened) return onFault(way, opened.error().message);
  }

  Attempt& attempt = attempts_.make(way, op);
  const uint64_t key = op.far->key(way.nic);
  const fabric::PostResult result =
      op.immediate ? way.origin->write(way.toTarget, op.near, {op.farAddress, key, *op.immediate}, attempt)
                   : way.origin->read(way.toTarget, op.near, {op.farAddress, key}, attempt);
  if (result == fabric::PostResult::Pending) {
    op.attempt_ = &attempt;
    way.posted.pushBack(op);
    if (way.postedCount++ == 0) way.progressAt = now;
    way.backoff.reset();
    return;
  }
  attempts_.destroy(attempt);
  if (result != fabric::PostResult::Busy) {
    onFault(way, "the provider refused the transfer");
  } else if (way.postedCount == 0 && way.backoff.refusedFor(now) > patienceWith(way)) {
    onFault(way, "it does not reach itself");
  } else {
    way.backoff.refused(now);
  }
} catch (const std::bad_alloc&) {
  // The errand is still waiting, and is tried again.
}

Result<void> LocalRdma::open(EndpointPair& way) {
  Result<std::shared_ptr<link::LaneEndpoint>> target = device_.endpoints.forLane(link::Direction::Inbound, way.nic, 0);
  if (!target) return failure(target.error());
  Result<std::unique_ptr<fabric::Endpoint>> origin = device_.endpoints.openInControlDomain(way.nic);
  if (!origin) return failure(origin.error());
  const Result<fabric::PeerAddr> toTarget = (*origin)->insertAddress((*target)->endpoint().address());
  if (!toTarget) return failure(toTarget.error());
  const Result<fabric::PeerAddr> toOrigin = (*target)->endpoint().insertAddress((*origin)->address());
  if (!toOrigin) return failure(toOrigin.error());
  way.target = std::move(*target);
  way.target->admit(way);
  way.origin = std::move(*origin);
  way.toTarget = *toTarget;
  way.toOrigin = *toOrigin;
  return {};
}

// The fence. What was posted waits for another try.
void LocalRdma::close(EndpointPair& way) {
  if (!way.origin) return;
  way.origin.reset();
  way.unlink();
  const std::shared_ptr<link::LaneEndpoint> target = std::move(way.target);
  if (target->isOpen()) target->endpoint().removeAddress(way.toOrigin);
  if (way.posted.find([](const LocalOp& op) { return op.immediate.has_value(); }) != nullptr) target->close();
  while (LocalOp* op = way.posted.front()) {
    std::exchange(op->attempt_, nullptr)->op = nullptr;
    waiting_.pushBack(*op);
  }
  way.postedCount = 0;
}

void LocalRdma::onCompletion(EndpointPair& way, LocalOp& op, int error) {
  if (error != 0) return onFault(way, base::explainErrno(error));
  op.attempt_ = nullptr;
  op.unlink();
  --way.postedCount;
  --unfinished_;
  way.faults = 0;
  progressAt_ = way.progressAt = device_.now();
  op.onDone(way.nic);
}

void LocalRdma::onFault(EndpointPair& way, const std::string& cause) {
  constexpr unsigned kMostDoublings = 9;
  close(way);
  way.backoff.reset();
  lastFault_ = base::format("{}: {}", device_.nics[way.nic].name, cause);
  way.reopenAt = device_.now() + kFirstErrandPause * (1 << std::min(way.faults++, kMostDoublings));
  if (way.nic == preferredNic_) preferredNic_ = (way.nic + 1) % device_.nics.size();
}

Time LocalRdma::patienceWith(const EndpointPair& way) {
  constexpr unsigned kMostDoublings = 3;
  return kFirstErrandPatience * (1 << std::min(way.faults, kMostDoublings));
}

// An errand that names its NIC gains nothing from the progress of the others.
void LocalRdma::giveUpIfStuck() {
  if (device_.setup.peerTimeout == Time{}) return;
  const Time timeout = std::max(device_.setup.peerTimeout, kShortestErrandTimeout);
  const auto isStuck = [&](const LocalOp& op) {
    return device_.now() - (op.nic ? op.startedAt_ : progressAt_) >= timeout;
  };
  for (EndpointPair& way : pairs_) {
    if (way.faults > 0 && way.posted.find(isStuck) != nullptr) close(way);
  }
  const LocalOp* stuck = waiting_.find(isStuck);
  if (stuck == nullptr) return;
  const std::optional<size_t> nic = stuck->nic;
  const std::string what =
      nic ? base::format("cannot make sure that the GPU sees what {} has received: that NIC", device_.nics[*nic].name)
          : "every NIC of this device";
  const SharedFault fault = makeFault(
      {Status::SystemError,
       base::format("{} has been unable to reach GPU memory for {:.0f} s ({}). Likely cause: a link is down, or PCI "
                    "access control (ACS) or an IOMMU keeps the NIC from the GPU; NCCL_NET_GDR_LEVEL=LOC does without "
                    "GPUDirect",
                    what, link::seconds(timeout), lastFault_)});
  // Those that wait for the same reason end with it, so that there is one error.
  for (EndpointPair& way : pairs_) {
    if (way.faults > 0) close(way);
  }
  const auto endsToo = [&](const LocalOp& other) {
    return other.nic == nic || isFaulty(other.nic.value_or(preferredNic_));
  };
  while (LocalOp* op = waiting_.find(endsToo)) {
    op->unlink();
    --unfinished_;
    op->onFailed(fault);
  }
}

}  // namespace weft::p2p
