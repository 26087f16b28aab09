#include "ofi/engine.h"

#include <poll.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "ofi/advice.h"

namespace weft::ofi {
namespace {

// Room for every post that can be pending. Of a NIC's ports, two send in earnest and two receive.
size_t fixedQueueEntries(const fi_info& info) {
  constexpr size_t kFewest = 16384;
  constexpr size_t kMost = 32768;
  if (info.ep_attr->type == FI_EP_MSG) return kMost - 1;  // all that Soft-RoCE allows; see hasRoom
  return std::clamp(2 * (info.tx_attr->size + info.rx_attr->size), kFewest, kMost);
}

}  // namespace

Result<std::unique_ptr<Engine>> Engine::open(const Offer& offer, const OfferedNic& nic, Waiting waiting) {
  auto engine = std::make_unique<Engine>();
  engine->provider_ = offer.stack();
  engine->nicName_ = nic.nic.name;
  engine->onSockets_ = offer.quirks.kernelSockets;
  engine->onConnections_ = offer.quirks.connected;
  engine->entriesPerRead_ = std::min(kBatch, offer.completionsPerRead);
  const Info info = offer.library->copy(nic.info.get());
  Result<void> step = create(engine->fabric_, "fi_fabric",
                             [&](fid_fabric** made) { return offer.library->openFabric(*info->fabric_attr, made); });
  if (step) {
    step = create(engine->domain_, "fi_domain",
                  [&](fid_domain** made) { return fi_domain(engine->fabric_.get(), info.get(), made, nullptr); });
  }
  if (step) step = engine->openQueue(offer, waiting);
  if (!step) return failure(step.error());
  return engine;
}

Result<void> Engine::openQueue(const Offer& offer, Waiting waiting) {
  const Quirks& quirks = offer.quirks;
  fi_cq_attr attributes{};
  attributes.format = FI_CQ_FORMAT_DATA;
  attributes.size = quirks.fixedQueue ? fixedQueueEntries(offer.info()) : 0;
  attributes.wait_obj = waiting == Waiting::Never ? FI_WAIT_NONE : FI_WAIT_FD;

  if (waiting == Waiting::OnDescriptor && quirks.brokenTryWait) {
    fi_wait_attr wait{FI_WAIT_FD, 0};
    Result<void> opened = create(waitSet_, "fi_wait_open",
                                 [&](fid_wait** made) { return fabric_->ops->wait_open(fabric_.get(), &wait, made); });
    if (!opened) return opened;
    attributes.wait_obj = FI_WAIT_SET;
    attributes.wait_set = waitSet_.get();
  }

  Result<void> opened =
      create(queue_, "fi_cq_open", [&](fid_cq** made) { return fi_cq_open(domain(), &attributes, made, nullptr); });
  if (!opened || waiting == Waiting::Never) return opened;
  return attempt("FI_GETWAIT", [&] { return fi_control(&queue_->fid, FI_GETWAIT, &wakeDescriptor_); });
}

fabric::PostResult Engine::refusal(ssize_t code) {
  if (code == -FI_EAGAIN && errno == ENOMEM) warnOnce("connect to a peer", errno);  // rxm gives no other sign
  if (code == -FI_EAGAIN) return fabric::PostResult::Busy;
  // The caller reports a route that fails, but cannot know that this host is to blame.
  const int error = toErrno(code);
  if (isOutOfDescriptors(error) || error == ENOMEM) warnOnce("reach a peer", error);
  return fabric::PostResult::Failed;
}

size_t Engine::poll(std::span<fabric::Completion> completions) {
  for (Attendant& attendant : attendants_) attendant.attend();
  const size_t taken = backlog_.empty() ? 0 : takeBacklog(completions);
  return taken + readQueue(completions.subspan(taken));
}

size_t Engine::takeBacklog(std::span<fabric::Completion> completions) { return backlog_.take(completions); }

size_t Engine::readQueue(std::span<fabric::Completion> completions) {
  size_t filled = 0;
  while (filled < completions.size()) {
    const size_t wanted = std::min(entriesPerRead_, completions.size() - filled);
    // errno is the only trace of an accept that failed. And if it is left at EAGAIN, libfabric 1.17 takes a
    // connection that ended early for one that has more to say, and leaks its socket.
    errno = 0;
    const ssize_t count = fi_cq_read(queue_.get(), entries_.data(), wanted);
    if (isOutOfDescriptors(errno)) warnOnce("accept a peer's connection", errno);
    if (errno == ENOMEM) warnOnce("connect to a peer", errno);
    if (count == -FI_EAGAIN) break;
    if (count < 0 && count != -FI_EAVAIL) warnOnce("read its completion queue", toErrno(count));

    const size_t read = count > 0 ? static_cast<size_t>(count) : 0;
    for (const fi_cq_data_entry& entry : std::span(entries_).first(read)) {
      if (translate(entry, 0, completions[filled])) ++filled;
    }
    // A read also stops short in front of an error. Asking for that costs no system call, unlike another read.
    // The providers of NICs stop short for no reason at all, and cost no system call either.
    if (read < wanted && (onSockets_ || read == 0) && !readErrors(completions, filled)) break;
  }
  if (noticeReceives_ != nullptr) noticeReceives_->repost();
  return filled;
}

bool Engine::readErrors(std::span<fabric::Completion> completions, size_t& filled) {
  bool any = false;
  while (filled < completions.size()) {
    fi_cq_err_entry failed{};
    if (fi_cq_readerr(queue_.get(), &failed, 0) <= 0) break;
    any = true;
    explain(failed);
    const fi_cq_data_entry entry{failed.op_context, failed.flags, 0, nullptr, 0};
    if (translate(entry, toErrno(failed.err), completions[filled])) ++filled;
  }
  return any;
}

// False for an entry that means nothing to the caller, such as that of a remote write that broke off.
bool Engine::translate(const fi_cq_data_entry& entry, int error, fabric::Completion& completion) {
  const bool forNotices = noticeReceives_ != nullptr && noticeReceives_->reclaim(entry.op_context);
  // On a connection a notice uses up a receive, and verbs reports it as just that.
  const bool remoteWrite = (entry.flags & FI_REMOTE_WRITE) != 0;
  const bool notice = error == 0 && (entry.flags & FI_REMOTE_CQ_DATA) != 0 && (remoteWrite || onConnections_);
  auto* context = static_cast<Context*>(entry.op_context);
  if (!forNotices && (!remoteWrite || onConnections_) && context != nullptr && context->poster != nullptr) {
    if (error != 0) context->poster->sawError = true;
    const bool received = (entry.flags & FI_RECV) != 0 && !notice;
    const Outcome outcome = context->outcome;
    completion = {release(*context), received ? static_cast<uint32_t>(entry.len) : 0, error};
    if (outcome == Outcome::HandedUp) return true;
    completion.operation->complete(completion);
  }
  completion = {nullptr, static_cast<uint32_t>(entry.data), 0};
  return notice;
}

fabric::Operation* Engine::release(Context& context) {
  context.poster = nullptr;
  --pending_;
  context.nextFree = std::exchange(firstFree_, &context);
  return context.operation;
}

void Engine::drain() {
  std::array<fabric::Completion, kBatch> batch;
  for (size_t count = kBatch; count == kBatch;) {
    count = readQueue(batch);
    backlog_.add(std::span(batch).first(count));
  }
}

// rxm and efa handle only a few of the NIC's entries per read, and those may all be of their own protocol.
void Engine::catchUp() {
  constexpr int kEmptyReads = 32;
  for (int empty = 0; !onSockets_ && empty < kEmptyReads;) {
    const size_t before = backlog_.size();
    drain();
    empty = backlog_.size() == before ? empty + 1 : 0;
  }
}

void Engine::settle(const Poster& poster) {
  drain();  // entries still in the queue point to its contexts, so none may be reused before this
  const size_t count = contexts_.size();  // completing one may post another
  for (size_t index = 0; index < count; ++index) {
    Context& context = contexts_[index];
    fabric::Completion completion;
    if (context.poster == &poster && translate({&context, 0, 0, nullptr, 0}, ECANCELED, completion)) report(completion);
  }
}

bool Engine::prepareToSleep() {
  if (!backlog_.empty()) return false;
  if (wakeDescriptor_ < 0) return true;
  fid* queue = &queue_->fid;
  const bool empty =
      waitSet_ ? waitSet_->ops->wait(waitSet_.get(), 0) == -FI_ETIMEDOUT : fi_trywait(fabric_.get(), &queue, 1) == 0;
  // An empty queue is not enough: bytes that are already in a socket will raise no further edge.
  pollfd ready{wakeDescriptor_, POLLIN, 0};
  return empty && ::poll(&ready, 1, 0) == 0;
}

bool Engine::isNew(int error) {
  if (std::find(reportedErrors_.begin(), reportedErrors_.end(), error) != reportedErrors_.end()) return false;
  reportedErrors_.push_back(error);
  return true;
}

void Engine::warnOnce(std::string_view activity, int error) noexcept try {
  if (!isNew(error)) return;
  const std::string warning = base::format("libfabric cannot {}: {}", activity, base::explainErrno(error));
  base::warn("{}", warning);
  if (isOutOfDescriptors(error) || error == ENOMEM) shortage_ = warning;
} catch (const std::bad_alloc&) {
  base::warnPlainly("libfabric reports an error, and there is no memory to describe it");
}

// The layers above see only that a rail is silent, and cannot know what the NIC knows.
void Engine::explain(const fi_cq_err_entry& failed) noexcept try {
  const Advice advice = adviceOnTransfer(provider_, failed.err);
  if (advice.text.empty() || !isNew(failed.err)) return;
  std::array<char, 256> space{};
  const char* detail = fi_cq_strerror(queue(), failed.prov_errno, failed.err_data, space.data(), space.size());
  base::writeLog(advice.routine ? base::LogLevel::Info : base::LogLevel::Warn,
                 base::format("on NIC {}, {} ({}: {})", nicName_, advice.text, provider_,
                              base::printable(detail != nullptr ? detail : "no details")));
} catch (const std::bad_alloc&) {
  // The failed operation is still reported, without the advice.
}

}  // namespace weft::ofi
