// A libfabric completion queue, with the domain that it belongs to and the contexts of all pending posts.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <array>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/list.h"
#include "fabric/fabric.h"
#include "fabric/pending_completions.h"
#include "ofi/domain_fids.h"
#include "ofi/immediate_receives.h"
#include "ofi/provider_info.h"

namespace weft::ofi {

// The endpoint or connection that a post was made on. When it closes, cancelPending() fails its remaining posts.
struct OpOwner {
  bool sawError = false;
  size_t pendingPosts = 0;
};

// Who calls Operation::complete for a post: the caller of poll(), or the queue itself when it reads the entry.
enum class CompleteBy : uint8_t { Caller, Queue };

// Runs at the start of each poll.
class ProgressHook : public Interface, public base::Link<> {
 public:
  virtual void progress() = 0;
  // Runs in CompletionQueue::catchUp.
  virtual void catchUp() {}
};

enum class PostKind : uint8_t { Internal, Send, Receive, Write, Read, TaggedSend, TaggedReceive };

// The op_context of one pending post. The caller's Operation cannot be the context: one Operation may stand for several
// posts, and we must track each post, since libfabric completes only some of them when their endpoint closes.
struct OpContext {
  fi_context2 providerScratch;  // must come first
  fabric::Operation* operation = nullptr;
  OpOwner* owner = nullptr;  // null while the context is free
  CompleteBy completeBy = CompleteBy::Caller;
  OpContext* nextFree = nullptr;
  fi_addr_t peer = FI_ADDR_NOTAVAIL;  // in the address vector; on efa, also of a tagged receive
  size_t spaceBytes = 0;              // of a receive
  fabric::MaskedBytes maskedStart{};  // of a write
  // These are kept only in an endpoint's own queue.
  PostKind kind = PostKind::Internal;
  int error = 0;  // of a post that has failed; see takeFailed
  std::span<const std::byte> buffer;
  uint64_t tag = 0;  // of a tagged receive on efa

  void describe(PostKind postKind, const fabric::Buffer& local, uint64_t postTag = 0) {
    tag = postTag;
    kind = postKind;
    buffer = {local.data, local.bytes};
  }
};

class CompletionQueue {
 public:
  static Result<std::unique_ptr<CompletionQueue>> open(const ProviderInfo& provider, const NicInfo& nic,
                                                       WaitObject waitObject);
  // A queue of the same domain, for one endpoint alone. What it reads comes out of this one's polls, and so it must not
  // outlive this one.
  Result<std::unique_ptr<CompletionQueue>> openForOneEndpoint(size_t entries);

  [[nodiscard]] fid_fabric* fabricHandle() const { return fids_->fabric.get(); }
  [[nodiscard]] fid_domain* domain() const { return fids_->domain.get(); }
  [[nodiscard]] fid_cq* handle() const { return handle_.get(); }
  [[nodiscard]] int wakeDescriptor() const { return wakeDescriptor_; }

  // Calls `submit` with a context, which it passes to libfabric, and keeps that context if libfabric took the post.
  template <class Submit>
  fabric::PostResult post(OpOwner& owner, fabric::Operation& operation, Submit submit,
                          CompleteBy completeBy = CompleteBy::Caller) {
    if (firstFree_ == nullptr) addContext();
    OpContext& context = *firstFree_;
    context.peer = FI_ADDR_NOTAVAIL;
    errno = 0;
    if (const ssize_t code = submit(&context); code != 0) return postFailed(code);
    firstFree_ = context.nextFree;
    context.operation = &operation;
    context.owner = &owner;
    context.completeBy = completeBy;
    ++pending_;
    ++owner.pendingPosts;
    return fabric::PostResult::Pending;
  }
  // Every receive must be posted through this.
  template <class Submit>
  fabric::PostResult postReceive(OpOwner& owner, fabric::Operation& operation, size_t spaceBytes, Submit submit,
                                 CompleteBy completeBy = CompleteBy::Caller) {
    const auto submitReceive = [&](OpContext* context) {
      context->spaceBytes = spaceBytes;
      return submit(context);
    };
    return post(owner, operation, submitReceive, completeBy);
  }
  // The context that the next post will get.
  OpContext& nextContext() {
    if (firstFree_ == nullptr) addContext();
    return *firstFree_;
  }
  [[nodiscard]] const std::deque<OpContext>& contexts() const { return contexts_; }
  [[nodiscard]] size_t pendingPosts() const { return pending_; }
  // An endpoint's own queue does not reuse the context of a failed post, since the provider may not be done with it.
  // This returns each of those once, or null.
  OpContext* takeFailed() {
    return firstFailed_ != nullptr ? std::exchange(firstFailed_, firstFailed_->nextFree) : nullptr;
  }
  void reuse(OpContext& failed) {
    failed.error = 0;
    failed.nextFree = std::exchange(firstFree_, &failed);
  }
  // Only in an endpoint's own queue.
  [[nodiscard]] bool hasPending(PostKind kind) const;
  [[nodiscard]] bool hasPostTo(const OpOwner& owner, fi_addr_t peer) const;
  // Maps the error code of a post to Busy or Failed, and warns if this host is out of descriptors or memory.
  [[gnu::noinline]] fabric::PostResult postFailed(ssize_t code);
  // Whether a connection may post. All connections together could otherwise overrun the queue. Receives are exempt.
  [[nodiscard]] bool hasRoom() const { return pending_ < kMostPendingOnConnections; }
  // See fabric::Domain.
  [[nodiscard]] const std::string& shortage() const { return shortage_; }

  [[gnu::flatten]] size_t poll(std::span<fabric::Completion> completions);
  // In place of poll(), where each endpoint has its own queue.
  size_t pollEndpoints(std::span<fabric::Completion> completions);
  void runHooks() {
    for (ProgressHook& hook : hooks_) hook.progress();
  }
  // Reads libfabric's queue until it is empty, and keeps the completions for later polls.
  void drain();
  [[nodiscard]] bool hasDrained() const { return !drained_.empty(); }
  // Like drain(), and also collects what the NIC has completed but the provider has not yet processed.
  void catchUp();
  // Each read of the queue reposts those of `receives` that immediate data has consumed. Pass null when they close.
  void setImmediateReceives(ImmediateReceives* receives) { immediateReceives_ = receives; }
  // The hook removes itself when it is destroyed.
  void addProgressHook(ProgressHook& hook) { hooks_.pushBack(hook); }
  // Queues a completion for a later poll.
  void report(const fabric::Completion& completion) { nicQueue_->drained_.add({&completion, 1}); }
  // Call after closing the owner's fid_ep. Completes with ECANCELED each of its posts that libfabric did not complete.
  void cancelPending(const OpOwner& owner);
  // Only in an endpoint's own queue, and only if the provider will not touch the buffers of that peer's posts again.
  // Those that are pending complete with ECANCELED, and those that have failed count as cancelled.
  void cancelPostsFor(fi_addr_t peer);
  bool prepareToSleep();
  // For an endpoint that is opened only towards NICs that have answered another one. Silence then gets no advice about
  // the network's setup.
  void notePeersHaveAnswered() { peersHaveAnswered_ = true; }
  // Logs an error that belongs to no post.
  void explainEvent(int error, int providerError) noexcept;

 private:
  static constexpr size_t kBatch = 64;
  static constexpr size_t kMostPendingOnConnections = 24576;

  [[gnu::cold, gnu::noinline]] void addContext() { firstFree_ = &contexts_.emplace_back(); }
  Result<void> openQueue(size_t entries, WaitObject waitObject, bool withWaitSet);
  [[gnu::noinline]] size_t takeDrained(std::span<fabric::Completion> completions);
  size_t readQueue(std::span<fabric::Completion> completions);
  [[gnu::noinline]] bool readErrors(std::span<fabric::Completion> completions, size_t& filled);
  bool translate(const fi_cq_data_entry& entry, int error, fabric::Completion& completion);
  [[nodiscard]] bool isAboutAnEarlierPost(const fi_cq_err_entry& failed) const;
  void cancel(OpContext& pending);
  bool isNew(int error);  // true only once for each error
  // noexcept, because these two run while completions have been read but not returned, and a throw would lose those.
  [[gnu::cold, gnu::noinline]] void warnOnce(std::string_view activity, int error) noexcept;
  void explain(const fi_cq_err_entry& failed) noexcept;

  std::string providerName_;  // the full prov_name
  std::string nicName_;
  bool onSockets_ = false;
  bool onMsgEndpoints_ = false;
  bool peersHaveAnswered_ = false;
  bool connectsUnseen_ = false;       // errno is the only sign of a connection that failed inside the provider
  CompletionQueue* nicQueue_ = this;  // another one, for an endpoint's own queue
  base::List<ProgressHook> hooks_;
  ImmediateReceives* immediateReceives_ = nullptr;
  std::deque<OpContext> contexts_;
  OpContext* firstFree_ = nullptr;
  OpContext* firstFailed_ = nullptr;
  size_t pending_ = 0;
  fabric::PendingCompletions drained_;
  std::array<fi_cq_data_entry, kBatch> entries_{};
  std::vector<int> reportedErrors_;
  std::string shortage_;

  std::shared_ptr<DomainFids> fids_;
  Fid<fid_wait> waitSet_;  // only for the quirk brokenTryWait
  Fid<fid_cq> handle_;     // null where each endpoint has its own
  int wakeDescriptor_ = -1;
};

}  // namespace weft::ofi
