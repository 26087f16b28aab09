// An endpoint of efa's own protocol, with a completion queue to itself.
//
// libfabric 1.22.0 gives receive buffers only to the endpoints that exist when their queue is first read. A queue of
// its own also ends with the endpoint, so no entry turns up after a fence, and it bounds what a read can leave behind.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "ofi/efa_fence.h"
#include "ofi/efa_release.h"
#include "ofi/endpoints.h"

namespace weft::ofi {

// Entries in the queue of an endpoint that takes writes: the first if the NIC allows it, or else the second.
inline constexpr size_t kLargeEfaQueue = 131072;
inline constexpr size_t kSmallEfaQueue = 32768;
// Each entry that is no immediate data uses up one of the endpoint's packet buffers, so there are at most this many.
inline constexpr size_t kMostEfaPackets = 1536;

class EfaQueuePair final : public ProgressHook {
 public:
  // Polls of `nicQueue` return its completions.
  static Result<std::unique_ptr<EfaQueuePair>> open(CompletionQueue& nicQueue, const ProviderInfo& provider,
                                                    BoundRegions& boundRegions, size_t nic, fabric::EndpointUse use);
  explicit EfaQueuePair(const ProviderInfo& provider)
      : release_(EfaRelease::of(provider.info())), writesNatively_(provider.writesNatively) {}

  [[nodiscard]] const EfaRelease& release() const { return release_; }
  [[nodiscard]] bool writesNatively() const { return writesNatively_; }
  [[nodiscard]] SingleEndpoint& endpoint() const { return *endpoint_; }
  [[nodiscard]] CompletionQueue& queue() const { return *queue_; }

  // Every post on the endpoint is made through this, which describes it in its context.
  template <class Post>
  fabric::PostResult post(PostKind kind, const fabric::Buffer& buffer, Post make, uint64_t tag = 0) {
    OpContext& context = queue_->nextContext();
    if (context.kind == PostKind::Write) noteWritten(context.peer);
    context.describe(kind, buffer, tag);
    hasReceivedTagged_ |= kind == PostKind::TaggedReceive;
    const fabric::PostResult result = make();
    if (result != fabric::PostResult::Pending) context.kind = PostKind::Internal;
    return result;
  }
  // Whether a write to the peer has succeeded. Until the peer has answered efa's handshake, none reaches the NIC.
  [[nodiscard]] bool hasWrittenTo(fi_addr_t peer) const;
  [[nodiscard]] bool hasReceivedTagged() const { return hasReceivedTagged_; }
  void addPeer(fi_addr_t peer, const fabric::Address& address);
  // See fabric::Endpoint::markKnownTo.
  void markKnownTo(fi_addr_t peer);
  void noteTakesWrites() { takesWrites_ = true; }
  [[nodiscard]] bool takesWrites() const { return takesWrites_; }

  // Sends an empty message, which the peer's endpoint drops. Its context is of the kind Internal. If that could crash
  // the peer, only its NIC gets the message, and the ping ends with ENOTCONN once the NIC has answered.
  fabric::PostResult ping(fi_addr_t peer, fabric::Operation& operation);
  fabric::PostResult ping(fi_addr_t peer) { return ping(peer, ping_); }
  // Empty if closing this endpoint is no fence, or never waits.
  [[nodiscard]] std::optional<EfaFence>& fence() { return fence_; }

  void progress() override;
  void catchUp() override;

 private:
  struct Ping final : fabric::Operation {
    void complete(const fabric::Completion& /*completion*/) override {}
  };
  struct PingReceive final : fabric::Operation {
    void complete(const fabric::Completion& /*completion*/) override { isDue = true; }
    bool isDue = false;
  };

  void noteWritten(fi_addr_t peer) {
    if (peer >= written_.size()) written_.resize(peer + 1);
    written_[peer] = true;
  }
  void receivePing();

  EfaRelease release_;
  bool writesNatively_;
  bool mayBeUnknown_ = false;  // to its peers, at first, and that matters; see EfaRelease::crashesOnUnknownSenders
  bool takesWrites_ = false;
  bool getsOnlyWrites_ = false;
  bool hasReceivedTagged_ = false;
  size_t peers_ = 0;           // at least as many as it has
  std::vector<bool> written_;  // by fi_addr_t; see hasWrittenTo
  std::map<fi_addr_t, fabric::Address> unknownTo_;
  OpOwner pingOwner_;
  Ping ping_;
  PingReceive pingReceive_;
  std::optional<EfaFence> fence_;
  std::unique_ptr<CompletionQueue> queue_;
  std::unique_ptr<SingleEndpoint> endpoint_;
};

}  // namespace weft::ofi
