#include "ofi/efa_endpoint.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "ofi/domain_fids.h"
#include "ofi/efa_close.h"

namespace weft::ofi {
namespace {

class EfaEndpoint final : public fabric::Endpoint {
 public:
  using Buffer = fabric::Buffer;
  using Operation = fabric::Operation;
  using PeerAddr = fabric::PeerAddr;  // is the fi_addr_t
  using PostResult = fabric::PostResult;

  EfaEndpoint(std::unique_ptr<EfaQueuePair> pair, const fabric::Traits& traits, ClosingEndpoints& closing)
      : pair_(std::move(pair)), inner_(pair_->endpoint()), traits_(traits), closing_(closing) {}
  ~EfaEndpoint() override { closeEfaEndpoint(std::move(pair_), peers_, closing_); }

  [[nodiscard]] const fabric::Address& address() const override { return inner_.address(); }

  Result<PeerAddr> insertAddress(const fabric::Address& remote) override {
    const PeerAddr peer = WEFT_TRY(inner_.insertAddress(remote));
    peers_.insert(peer);
    pair_->addPeer(peer, remote);
    // efa gives the number of a removed address to another.
    noteFailures();
    if (const auto gap = gaps_.find(peer); gap != gaps_.end() && gap->second.isGone) gaps_.erase(gap);
    return peer;
  }
  void removeAddress(PeerAddr peer) override {
    if (const auto found = peers_.find(peer); found != peers_.end()) peers_.erase(found);
    if (std::optional<EfaFence>& fence = pair_->fence()) fence->removeWriter(peer);
    inner_.removeAddress(peer);
  }
  void markGone(PeerAddr peer) override {
    if (const auto gap = gaps_.find(peer); gap != gaps_.end()) gap->second.isGone = true;
    inner_.markGone(peer);
  }
  void markKnownTo(PeerAddr peer) override { pair_->markKnownTo(peer); }
  Result<void> enableWrites() override {
    if (traits_.hasWrites) pair_->noteTakesWrites();
    return inner_.enableWrites();
  }
  bool isQuickToClose() override {
    std::optional<EfaFence>& fence = pair_->fence();
    return !fence || fence->isQuick();
  }

  PostResult send(PeerAddr to, const Buffer& message, Operation& operation) override {
    noteFailures();
    const auto gap = gaps_.empty() ? gaps_.end() : gaps_.find(to);
    if (gap != gaps_.end() && isBeyondUse(to, gap->second)) return PostResult::Failed;
    const PostResult result = pair_->post(PostKind::Send, message, [&] { return inner_.send(to, message, operation); });
    if (gap != gaps_.end() && result == PostResult::Pending) gap->second.noteSend();
    return result;
  }
  PostResult receive(const Buffer& space, Operation& operation) override {
    return pair_->post(PostKind::Receive, space, [&] { return inner_.receive(space, operation); });
  }
  PostResult write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target,
                   Operation& operation) override {
    return pair_->post(PostKind::Write, source, [&] { return inner_.write(to, source, target, operation); });
  }
  PostResult read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) override {
    return pair_->post(PostKind::Read, space, [&] { return inner_.read(from, space, source, operation); });
  }
  PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) override {
    return pair_->post(PostKind::TaggedSend, message, [&] { return inner_.sendTagged(to, message, tag, operation); });
  }
  PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) override {
    const auto make = [&] { return inner_.receiveTagged(space, tag, operation); };
    return pair_->post(PostKind::TaggedReceive, space, make, tag);
  }
  PostResult receiveTaggedFrom(PeerAddr sender, const Buffer& space, uint64_t tag, Operation& operation) override {
    OpContext& context = pair_->queue().nextContext();
    const PostResult result = receiveTagged(space, tag, operation);
    if (result == PostResult::Pending) context.peer = sender;
    return result;
  }

 private:
  // efa delivers the messages from one endpoint to another in order, and waits for ever for one that the NIC gave up
  // on. Later sends still show whether the NIC gets through again. Only then is it worth the caller's while to open
  // another endpoint, so only then do they fail.
  struct Gap {
    void noteSend() {
      ++sendsSince;
      lastSendFailed = false;
    }

    size_t sendsSince = 0;
    bool lastSendFailed = true;
    bool isGone = false;
  };

  [[nodiscard]] bool isBeyondUse(PeerAddr peer, const Gap& gap) const {
    // libfabric 1.22 aborts the receiver on a message that is 16,384 ahead.
    constexpr size_t kMostSendsAfterAGap = 1024;
    const auto isPending = [&](const OpContext& context) { return context.owner != nullptr && context.peer == peer; };
    return gap.sendsSince >= kMostSendsAfterAGap ||
           (!gap.lastSendFailed && std::ranges::none_of(pair_->queue().contexts(), isPending));
  }

  void noteFailures() {
    while (OpContext* failed = pair_->queue().takeFailed()) {
      if (failed->kind != PostKind::Send) continue;
      gaps_[failed->peer].lastSendFailed = true;
      pair_->queue().reuse(*failed);
    }
  }

  std::unique_ptr<EfaQueuePair> pair_;
  fabric::Endpoint& inner_;
  const fabric::Traits& traits_;
  ClosingEndpoints& closing_;
  std::multiset<fi_addr_t> peers_;
  std::unordered_map<fi_addr_t, Gap> gaps_;
};

bool allowsLargeQueue(const ProviderInfo& provider) {
  for (const NicInfo& nic : provider.nics) {
    const auto cq = CompletionQueue::open(provider, nic, WaitObject::None);
    if (cq) return (*cq)->openForOneEndpoint(kLargeEfaQueue).has_value();
  }
  return false;
}

}  // namespace

void adaptToEfaProtocol(ProviderInfo& provider) {
  const EfaRelease release = EfaRelease::of(provider.info());
  fabric::Traits& traits = provider.traits;
  traits.buffersEarlyMessages = traits.closesLate = true;
  traits.maxSendBytes = release.mishandlesLongMessages() ? EfaRelease::kOnePacketBytes : EfaRelease::kUnansweredBytes;
  if (release.mishandlesLongMessages() && provider.emulatesReads) {
    traits.maxBulkBytes = EfaRelease::kOnePacketBytes;
    traits.wireFamily += " without RDMA";  // or a peer that has it would send long messages here
    provider.warnings.push_back(
        base::format("without RDMA on the NIC, libfabric {} can crash on long messages, so Weft cuts them into single "
                     "packets, which is slow. Use libfabric 2.3 or later",
                     provider.library->versionText()));
  }
  // The newest NICs take a write's immediate data without a posted receive, so nothing else holds a writer back.
  if (traits.hasImmediateData) {
    traits.maxUnreadWrites = (allowsLargeQueue(provider) ? kLargeEfaQueue : kSmallEfaQueue) - kMostEfaPackets;
  }
  if (!release.callsCudaInEachDomain()) return;
  for (NicInfo& nic : provider.nics) nic.spareDomains = std::make_shared<SpareDomains>();
}

std::unique_ptr<fabric::Endpoint> makeEfaEndpoint(std::unique_ptr<EfaQueuePair> pair, const fabric::Traits& traits,
                                                  ClosingEndpoints& closing) {
  return std::make_unique<EfaEndpoint>(std::move(pair), traits, closing);
}

}  // namespace weft::ofi
