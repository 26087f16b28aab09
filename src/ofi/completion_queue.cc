#include "ofi/completion_queue.h"

#include <poll.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "base/try.h"
#include "ofi/advice.h"

namespace weft::ofi {
namespace {

// Room for every post that can be pending. Of a NIC's endpoints, at most two send heavily and two receive.
size_t fixedCqEntries(const fi_info& info) {
  constexpr size_t kFewest = 16384;
  constexpr size_t kMost = 32768;
  if (info.ep_attr->type == FI_EP_MSG) return kMost - 1;  // all that Soft-RoCE allows; see hasRoom
  return std::clamp(2 * (info.tx_attr->size + info.rx_attr->size), kFewest, kMost);
}

}  // namespace

Result<std::unique_ptr<CompletionQueue>> CompletionQueue::open(const ProviderInfo& provider, const NicInfo& nic,
                                                               WaitObject waitObject) {
  auto cq = std::make_unique<CompletionQueue>();
  cq->providerName_ = provider.stack();
  cq->nicName_ = nic.nic.name;
  cq->onSockets_ = provider.quirks.kernelSockets;
  cq->onMsgEndpoints_ = provider.quirks.msgEndpoints;
  cq->connectsUnseen_ = provider.quirks.kernelSockets || coreOf(provider.stack()) == "verbs";
  cq->fids_ = WEFT_TRY(openDomainFids(provider, nic));
  if (provider.quirks.queuePerEndpoint()) return cq;
  WEFT_TRY(cq->openQueue(provider.quirks.fixedCqSize ? fixedCqEntries(provider.info()) : 0, waitObject,
                         provider.quirks.brokenTryWait));
  return cq;
}

Result<std::unique_ptr<CompletionQueue>> CompletionQueue::openForOneEndpoint(size_t entries) {
  auto cq = std::make_unique<CompletionQueue>();
  cq->nicQueue_ = this;
  cq->fids_ = fids_;
  WEFT_TRY(cq->openQueue(entries, WaitObject::None, false));
  return cq;
}

Result<void> CompletionQueue::openQueue(size_t entries, WaitObject waitObject, bool withWaitSet) {
  fi_cq_attr attributes{};
  attributes.format = FI_CQ_FORMAT_DATA;
  attributes.size = entries;
  attributes.wait_obj = waitObject == WaitObject::None ? FI_WAIT_NONE : FI_WAIT_FD;

  if (waitObject == WaitObject::Fd && withWaitSet) {
    fi_wait_attr wait{FI_WAIT_FD, 0};
    WEFT_TRY(openFid(waitSet_, "fi_wait_open",
                     [&](fid_wait** made) { return fabricHandle()->ops->wait_open(fabricHandle(), &wait, made); }));
    attributes.wait_obj = FI_WAIT_SET;
    attributes.wait_set = waitSet_.get();
  }

  WEFT_TRY(
      openFid(handle_, "fi_cq_open", [&](fid_cq** made) { return fi_cq_open(domain(), &attributes, made, nullptr); }));
  if (waitObject == WaitObject::None) return {};
  return checkedCall("FI_GETWAIT", [&] { return fi_control(&handle_->fid, FI_GETWAIT, &wakeDescriptor_); });
}

fabric::PostResult CompletionQueue::postFailed(ssize_t code) {
  if (code == -FI_EAGAIN && errno == ENOMEM && connectsUnseen_) warnOnce("connect to a peer", errno);
  if (code == -FI_EAGAIN) return fabric::PostResult::Busy;
  // The caller will report the peer as unreachable, and cannot know that the cause is on this host.
  const int error = toErrno(code);
  if (isOutOfDescriptors(error) || error == ENOMEM) warnOnce("reach a peer", error);
  return fabric::PostResult::Failed;
}

size_t CompletionQueue::poll(std::span<fabric::Completion> completions) {
  runHooks();
  const size_t taken = drained_.empty() ? 0 : takeDrained(completions);
  return taken + readQueue(completions.subspan(taken));
}

size_t CompletionQueue::pollEndpoints(std::span<fabric::Completion> completions) {
  runHooks();
  return drained_.take(completions);
}

size_t CompletionQueue::takeDrained(std::span<fabric::Completion> completions) { return drained_.take(completions); }

size_t CompletionQueue::readQueue(std::span<fabric::Completion> completions) {
  size_t filled = 0;
  while (filled < completions.size()) {
    const size_t wanted = std::min(kBatch, completions.size() - filled);
    // errno is the only sign of an accept() that failed inside the provider. Also, with a stale EAGAIN in errno,
    // libfabric 1.17 mistakes a closed connection for an idle one, and leaks its socket.
    errno = 0;
    const ssize_t count = fi_cq_read(handle_.get(), entries_.data(), wanted);
    if (isOutOfDescriptors(errno)) warnOnce("accept a peer's connection", errno);
    if (errno == ENOMEM && connectsUnseen_) warnOnce("connect to a peer", errno);
    if (count == -FI_EAGAIN) break;
    if (count < 0 && count != -FI_EAVAIL) warnOnce("read its completion queue", toErrno(count));

    const size_t read = count > 0 ? static_cast<size_t>(count) : 0;
    for (const fi_cq_data_entry& entry : std::span(entries_).first(read)) {
      if (translate(entry, 0, completions[filled])) ++filled;
    }
    // A short read does not prove that the queue is empty. On sockets, the next entry may be an error; fi_cq_readerr
    // tells, without the system call that another fi_cq_read costs. Hardware providers return short reads at any time,
    // and reading them is cheap, so read until nothing comes.
    if (read < wanted && (onSockets_ || read == 0) && !readErrors(completions, filled)) break;
  }
  if (immediateReceives_ != nullptr) immediateReceives_->repost();
  return filled;
}

bool CompletionQueue::readErrors(std::span<fabric::Completion> completions, size_t& filled) {
  bool any = false;
  while (filled < completions.size()) {
    fi_cq_err_entry failed{};
    if (fi_cq_readerr(handle_.get(), &failed, 0) <= 0) break;
    any = true;
    explain(failed);
    if (isAboutAnEarlierPost(failed)) continue;
    const fi_cq_data_entry entry{failed.op_context, failed.flags, 0, nullptr, 0};
    if (translate(entry, toErrno(failed.err), completions[filled])) ++filled;
  }
  return any;
}

// efa completes a tagged receive, and then confirms it to the sender. If that fails, it reports the receive again, with
// an error. By then the context may belong to another post.
bool CompletionQueue::isAboutAnEarlierPost(const fi_cq_err_entry& failed) const {
  constexpr uint64_t kTaggedReceive = FI_TAGGED | FI_RECV;
  const auto* context = static_cast<const OpContext*>(failed.op_context);
  return nicQueue_->providerName_ == "efa" && (failed.flags & kTaggedReceive) == kTaggedReceive &&
         failed.err != FI_ECANCELED && context != nullptr &&
         (context->kind != PostKind::TaggedReceive || context->tag != failed.tag);
}

// Fills in `completion` and returns true, unless the caller of poll() has no use for the entry: that of a
// CompleteBy::Queue post, for example, or of a failed remote write.
bool CompletionQueue::translate(const fi_cq_data_entry& entry, int error, fabric::Completion& completion) {
  const bool isImmediateReceive = immediateReceives_ != nullptr && immediateReceives_->reclaim(entry.op_context);
  // On FI_EP_MSG, immediate data consumes a posted receive, and verbs flags the entry as a receive, not as a write.
  const bool remoteWrite = (entry.flags & FI_REMOTE_WRITE) != 0;
  const bool immediate = error == 0 && (entry.flags & FI_REMOTE_CQ_DATA) != 0 && (remoteWrite || onMsgEndpoints_);
  const auto checksum = static_cast<uint32_t>(entry.data >> 32);  // see RdmEndpoint::cqData
  auto* context = static_cast<OpContext*>(entry.op_context);
  if (!isImmediateReceive && (!remoteWrite || onMsgEndpoints_) && context != nullptr && context->owner != nullptr) {
    if (error != 0) context->owner->sawError = true;
    const bool received = (entry.flags & FI_RECV) != 0 && !immediate;
    // A damaged header can make tcp report more bytes than it has received.
    if (received && entry.len > context->spaceBytes) error = EMSGSIZE;
    completion = {context->operation, received && error == 0 ? static_cast<uint32_t>(entry.len) : 0, error, 0,
                  checksum};
    --context->owner->pendingPosts;
    context->owner = nullptr;
    const bool isKept = error != 0 && nicQueue_ != this;
    if (isKept) context->error = error;
    context->nextFree = std::exchange(isKept ? firstFailed_ : firstFree_, context);
    --pending_;
    if (context->completeBy == CompleteBy::Caller) return true;
    completion.operation->complete(completion);
  }
  completion = {nullptr, static_cast<uint32_t>(entry.data), 0, 0, checksum};
  return immediate;
}

void CompletionQueue::drain() {
  std::array<fabric::Completion, kBatch> batch;
  for (size_t count = kBatch; count == kBatch;) {
    count = readQueue(batch);
    nicQueue_->drained_.add(std::span(batch).first(count));
  }
}

// Each read of rxm's queue processes only a few of the NIC's entries, and those may all be internal to the
// provider. So one empty read does not prove that nothing is left.
void CompletionQueue::catchUp() {
  constexpr int kEmptyReads = 32;
  for (ProgressHook& hook : hooks_) hook.catchUp();
  for (int empty = 0; !onSockets_ && handle_ && empty < kEmptyReads;) {
    const size_t before = nicQueue_->drained_.size();
    drain();
    empty = nicQueue_->drained_.size() == before ? empty + 1 : 0;
  }
}

void CompletionQueue::cancelPending(const OpOwner& owner) {
  drain();  // unread entries point to the owner's contexts, so read them before any context is reused
  const size_t count = contexts_.size();  // completing one may post another
  for (size_t index = 0; index < count; ++index) {
    if (contexts_[index].owner == &owner) cancel(contexts_[index]);
  }
}

// Their contexts are not reused, so a completion that the provider still brings is dropped.
void CompletionQueue::cancelPostsFor(fi_addr_t peer) {
  for (OpContext& context : contexts_) {
    if (context.peer != peer || context.kind == PostKind::Internal) continue;
    if (context.owner != nullptr) cancel(context);
    if (context.error != 0) context.error = ECANCELED;
  }
}

void CompletionQueue::cancel(OpContext& pending) {
  fabric::Completion completion;
  if (translate({&pending, 0, 0, nullptr, 0}, ECANCELED, completion)) report(completion);
}

bool CompletionQueue::hasPending(PostKind kind) const {
  return std::ranges::any_of(contexts_, [&](const OpContext& it) { return it.owner != nullptr && it.kind == kind; });
}

bool CompletionQueue::hasPostTo(const OpOwner& owner, fi_addr_t peer) const {
  return std::any_of(contexts_.begin(), contexts_.end(),
                     [&](auto& it) { return it.owner == &owner && it.peer == peer; });
}

bool CompletionQueue::prepareToSleep() {
  if (!drained_.empty()) return false;
  if (wakeDescriptor_ < 0) return true;
  fid* handle = &handle_->fid;
  const bool empty =
      waitSet_ ? waitSet_->ops->wait(waitSet_.get(), 0) == -FI_ETIMEDOUT : fi_trywait(fabricHandle(), &handle, 1) == 0;
  // The wait is edge-triggered, so bytes that are already in a socket would not wake the sleeper.
  pollfd ready{wakeDescriptor_, POLLIN, 0};
  return empty && ::poll(&ready, 1, 0) == 0;
}

bool CompletionQueue::isNew(int error) {
  std::vector<int>& reported = nicQueue_->reportedErrors_;
  if (std::ranges::find(reported, error) != reported.end()) return false;
  reported.push_back(error);
  return true;
}

void CompletionQueue::warnOnce(std::string_view activity, int error) noexcept try {
  if (!isNew(error)) return;
  const std::string warning = base::format("libfabric cannot {}: {}", activity, base::explainErrno(error));
  base::warn("{}", warning);
  if (isOutOfDescriptors(error) || error == ENOMEM) nicQueue_->shortage_ = warning;
} catch (const std::bad_alloc&) {
  base::warnPlainly("libfabric reports an error, and there is no memory to describe it");
}

// Logs the likely cause of a failed completion. The layers above see only that a rail has gone silent.
void CompletionQueue::explain(const fi_cq_err_entry& failed) noexcept try {
  const std::string& provider = nicQueue_->providerName_;
  int error = errorOfTransfer(provider, failed.err, failed.prov_errno);
  if (peersHaveAnswered_ && error == FI_EHOSTUNREACH) error = FI_ECONNABORTED;
  const Advice advice = adviceOnTransfer(provider, error);
  if (advice.text.empty() || !isNew(error)) return;
  std::array<char, 256> space{};
  const char* detail = fi_cq_strerror(handle(), failed.prov_errno, failed.err_data, space.data(), space.size());
  base::writeLog(advice.routine ? base::LogLevel::Info : base::LogLevel::Warn,
                 base::format("on NIC {}, {} ({}: {})", nicQueue_->nicName_, advice.text, provider,
                              base::printable(detail != nullptr ? detail : "no details")));
} catch (const std::bad_alloc&) {
  // The failed operation is still reported, without the advice.
}

// Most are about a peer that has just closed an endpoint or fallen silent, which the layers above report themselves.
void CompletionQueue::explainEvent(int error, int providerError) noexcept try {
  if (error == ENOMEM || error == ENOBUFS) return warnOnce("allocate its buffers", ENOMEM);
  if (!isNew(-error)) return;
  base::info("on NIC {}, libfabric reports an error of its own: {} ({} code {})", nicQueue_->nicName_,
             base::explainErrno(error), nicQueue_->providerName_, providerError);
} catch (const std::bad_alloc&) {
  // It is only a log line.
}

}  // namespace weft::ofi
