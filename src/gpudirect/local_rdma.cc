#include "gpudirect/local_rdma.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace weft::gpudirect {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostPostedPerNic = 128;
constexpr Time kShortestTimeToGiveUp = 10s;

}  // namespace

Time LocalRdma::Nic::timeout() const { return base::Backoff::doubled(300ms, reopenBackoff.failures(), 2400ms); }

bool LocalRdma::Nic::hasWritesPosted() const {
  return posted.find([](const Op& op) { return op.immediate.has_value(); }) != nullptr;
}

void LocalRdma::Attempt::complete(const fabric::Completion& completion) {
  LocalRdma& owner = *nic.owner;
  if (op != nullptr) owner.onCompletion(nic, *op, completion.error);
  owner.attempts_.destroy(*this);
}

LocalRdma::LocalRdma(link::ProgressEngine& engine, fabric::Access stagingAccess)
    : engine_(engine), staging_(engine.makePacketPool(stagingAccess)) {
  for (size_t index = 0; index < nics_.size(); ++index) {
    nics_[index].owner = this;
    nics_[index].index = index;
  }
}

void LocalRdma::start(Op& op) {
  op.startedAt_ = engine_.refreshClock();
  if (unfinished_++ == 0) progressAt_ = op.startedAt_;
  engine_.setPollHook(this);
  waiting_.pushBack(op);
  tryToPost(op);
}

void LocalRdma::cancel(Op& op) {
  if (op.attempt_ != nullptr) close(op.attempt_->nic);
  remove(op);
}

void LocalRdma::remove(Op& op) {
  op.unlink();
  if (--unfinished_ > 0) return;
  engine_.setPollHook(nullptr);
  for (Nic& nic : nics_) nic.postBackoff.reset();
}

bool LocalRdma::isHeldUp(const Op& op) const {
  const Nic& nic = nics_[*op.nic];
  return nic.isFaulty() && (nic.faultAt >= op.startedAt_ || !nic.reopenBackoff.due(engine_.now()));
}

bool LocalRdma::mayStillLand(const Op& op) const {
  return traits().closesLate && !op.immediate && !op.discardsBytes && engine_.holds({op.local.data, op.local.bytes});
}

void LocalRdma::afterPoll() {
  for (Nic& nic : nics_) {
    if (nic.postedCount == 0 || engine_.now() - nic.progressAt <= nic.timeout()) continue;
    // A slow fence would hold up the whole device.
    if (!nic.hasWritesPosted() || nic.isQuickToFence()) onFault(nic, "it does not answer");
  }
  // A fault only adds to the end of the list.
  for (Op* op = waiting_.front(); op != nullptr;) {
    Op* next = waiting_.after(*op);
    tryToPost(*op);
    op = next;
  }
  giveUpIfStuck();
}

void LocalRdma::tryToPost(Op& op) try {
  const Time now = engine_.now();
  Nic& nic = nics_[op.nic.value_or(preferredNic_)];
  if (!nic.reopenBackoff.due(now) || !nic.postBackoff.due(now) || nic.postedCount == kMostPostedPerNic) return;
  if (mayStillLand(op)) return;
  if (!nic.isOpen()) {
    if (const Result<void> opened = nic.open(engine_, nic.index); !opened) return onFault(nic, opened.error().message);
  }

  Attempt& attempt = attempts_.make(nic, op);
  const uint64_t key = op.remoteRegion->key(nic.index);
  const fabric::PostResult result =
      op.immediate ? nic.origin().write(nic.target(), op.local, {op.remoteAddress, key, *op.immediate}, attempt)
                   : nic.origin().read(nic.target(), op.local, {op.remoteAddress, key}, attempt);
  if (result == fabric::PostResult::Pending) {
    op.attempt_ = &attempt;
    nic.posted.pushBack(op);
    if (nic.postedCount++ == 0) nic.progressAt = now;
    nic.postBackoff.reset();
    return;
  }
  attempts_.destroy(attempt);
  if (result != fabric::PostResult::Busy) {
    onFault(nic, "the provider refused the transfer");
  } else if (nic.postedCount == 0 && nic.postBackoff.failingFor(now) > nic.timeout()) {
    onFault(nic, "it does not reach itself");
  } else {
    nic.postBackoff.noteFailure(now);
  }
} catch (const std::bad_alloc&) {
  // The operation is still waiting, and is tried again.
}

// All that was posted on this NIC then waits for another try.
void LocalRdma::close(Nic& nic) {
  if (!nic.isOpen()) return;
  nic.close(nic.hasWritesPosted());
  while (Op* op = nic.posted.front()) {
    std::exchange(op->attempt_, nullptr)->op = nullptr;
    waiting_.pushBack(*op);
  }
  nic.postedCount = 0;
}

void LocalRdma::onCompletion(Nic& nic, Op& op, int error) {
  if (error != 0) return onFault(nic, base::explainErrno(error));
  op.attempt_ = nullptr;
  remove(op);
  --nic.postedCount;
  nic.reopenBackoff.reset();
  nic.postBackoff.reset();
  progressAt_ = nic.progressAt = engine_.now();
  if (engine_.nics()[preferredNic_].role != fabric::NicRole::Member) preferredNic_ = nic.index;  // ours may be back
  op.onDone(nic.index);
}

void LocalRdma::onFault(Nic& nic, const std::string& cause) {
  close(nic);
  nic.postBackoff.reset();
  lastFault_ = base::format("{}: {}", engine_.nics()[nic.index].name, cause);
  nic.faultAt = engine_.now();
  nic.reopenBackoff.noteFailure(nic.faultAt);
  if (nic.index == preferredNic_) preferredNic_ = (nic.index + 1) % engine_.nics().size();
}

void LocalRdma::giveUpIfStuck() {
  if (engine_.setup().peerTimeout == Time{}) return;
  const Time timeout = std::max(engine_.setup().peerTimeout, kShortestTimeToGiveUp);
  // An operation that names its NIC gains nothing from the progress of the others.
  const auto isStuck = [&](const Op& op) { return engine_.now() - (op.nic ? op.startedAt_ : progressAt_) >= timeout; };
  for (Nic& nic : nics_) {
    if (nic.isFaulty() && nic.posted.find(isStuck) != nullptr) close(nic);
  }
  const Op* stuck = waiting_.find(isStuck);
  if (stuck == nullptr) return;
  const std::optional<size_t> named = stuck->nic;
  const std::string what = named ? base::format("cannot make sure that the GPU sees what {} has received: that NIC",
                                                engine_.nics()[*named].name)
                                 : "every NIC of this device";
  const base::SharedFault fault = base::makeFault(
      Status::SystemError,
      "{} has been unable to reach GPU memory for {:.0f} s ({}). Likely cause: a link is down, or PCI access control "
      "(ACS) or an IOMMU keeps the NIC from the GPU; NCCL_NET_GDR_LEVEL=LOC does without GPUDirect",
      what, link::seconds(timeout), lastFault_);
  // Those that wait for the same reason fail with it, so that there is one error.
  for (Nic& nic : nics_) {
    if (nic.isFaulty()) close(nic);
  }
  const auto failsToo = [&](const Op& op) {
    return op.nic == named || nics_[op.nic.value_or(preferredNic_)].isFaulty();
  };
  while (Op* op = waiting_.find(failsToo)) {
    remove(*op);
    op->onFailed(fault);
  }
}

}  // namespace weft::gpudirect
