#include "ofi/efa_close.h"

#include <rdma/fi_endpoint.h>

#include <algorithm>
#include <new>
#include <thread>
#include <utility>

#include "base/overlap.h"
#include "ofi/efa_peer_watch.h"

namespace weft::ofi {
namespace {

// A post that makes no progress for this long, to a peer that answers, waits for a packet that will not come.
constexpr std::chrono::seconds kStuckAfter{1};

bool isPending(const OpContext& context) { return context.owner != nullptr; }

class EfaClose final : public ClosingEndpoint {
 public:
  EfaClose(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders);
  ~EfaClose() override;

  // Whether fabric::Endpoint promises that it has closed by the time that it is destroyed.
  [[nodiscard]] bool mustCloseNow() const { return pair_->takesWrites(); }
  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const override;
  bool isReady() override { return isReady(release().closeWaitsForSends()); }
  void finish() noexcept override;

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] const EfaRelease& release() const { return pair_->release(); }
  [[nodiscard]] bool mayHavePartOfAMessage() const {
    return release().crashesOnPartialMessage() && pair_->hasReceivedTagged();
  }
  [[nodiscard]] bool mayUseBuffer(const OpContext& post) const;
  bool isReady(bool waitsForSends);
  void pingPeers();
  [[nodiscard]] bool isUnderWay(const OpContext& post, bool waitsForSends, bool isStuck) const;

  EfaPeerWatch watch_;
  std::unique_ptr<EfaQueuePair> pair_;
  std::set<fi_addr_t> unpinged_;
  std::set<fi_addr_t> toPingAgain_;  // efa confirms the messages that arrive after the first ping
  std::set<fi_addr_t> unreachable_;
  std::set<fi_addr_t> written_;  // see EfaQueuePair::hasWrittenTo
  bool hasGivenUp_ = false;
  size_t pendingPosts_ = 0;
  Clock::time_point progressAt_ = Clock::now();  // when their number last changed
};

EfaClose::EfaClose(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders)
    : pair_(std::move(pair)) {
  CompletionQueue& queue = pair_->queue();
  if (std::optional<EfaFence>& fence = pair_->fence()) fence->stop();
  queue.drain();
  while (queue.takeFailed() != nullptr) {  // those peers may be back
  }
  if (pair_->hasReceivedTagged()) unpinged_.insert(senders.begin(), senders.end());
  for (const OpContext& context : queue.contexts()) {
    if (!isPending(context)) continue;
    // This ends only a receive that no message has met yet.
    if (context.kind == PostKind::Receive || context.kind == PostKind::TaggedReceive) {
      fi_cancel(&pair_->endpoint().handle()->fid, const_cast<OpContext*>(&context));
    }
    // These never complete if an answer that they need is lost, so their completions cannot be waited for.
    const bool needsAnswer = context.kind == PostKind::Write || context.kind == PostKind::TaggedSend;
    if (needsAnswer && release().closeWaitsForSends()) unpinged_.insert(context.peer);
  }
  for (const fi_addr_t peer : unpinged_) {
    if (pair_->hasWrittenTo(peer)) written_.insert(peer);
  }
  queue.drain();
  if (mayHavePartOfAMessage() || queue.hasPending(PostKind::TaggedReceive)) toPingAgain_ = unpinged_;
  for (const OpContext& context : queue.contexts()) {
    // An untagged send needs nothing of its receiver, which would take a ping for a packet.
    if (context.peer == FI_ADDR_NOTAVAIL || context.kind == PostKind::Send || !mayUseBuffer(context)) continue;
    pair_->markKnownTo(context.peer);  // it has sent to this endpoint, or is its receiver
    watch_.add(context.peer);
  }
}

EfaClose::~EfaClose() {
  pair_->catchUp();
  if (mayHavePartOfAMessage() || (hasGivenUp_ && release().retriesWhileClosing())) pair_->endpoint().forgetPeers();
}

// The other packets of a message that has failed may still be on their way, and its receiver may yet read it.
bool EfaClose::mayUseBuffer(const OpContext& post) const {
  if (isPending(post)) return !post.buffer.empty();
  const bool isSingle =
      post.buffer.size() <= EfaRelease::kOnePacketBytes || (post.kind == PostKind::Write && pair_->writesNatively());
  return post.error != 0 && post.error != ECANCELED && !isSingle;
}

bool EfaClose::holds(std::span<const std::byte> bytes) const {
  return std::ranges::any_of(pair_->queue().contexts(), [&](const OpContext& context) {
    return mayUseBuffer(context) && base::overlap(context.buffer, bytes);
  });
}

void EfaClose::pingPeers() {
  while (const OpContext* failed = pair_->queue().takeFailed()) {
    if (failed->kind == PostKind::TaggedReceive) continue;
    unreachable_.insert(failed->peer);
    unpinged_.erase(failed->peer);
    // Its packets may still arrive, and efa answers them. No answer may be left to time out after forgetPeers.
    if (!mayHavePartOfAMessage()) toPingAgain_.erase(failed->peer);
  }
  std::erase_if(unpinged_, [&](fi_addr_t peer) { return pair_->ping(peer) != fabric::PostResult::Busy; });
}

bool EfaClose::isReady(bool waitsForSends) {
  pingPeers();
  const Clock::time_point now = Clock::now();
  const CompletionQueue& queue = pair_->queue();
  // The watch's pings are no progress, and no reason for more of them.
  const size_t watchPings = watch_.pendingPings();
  const size_t pendingPosts = queue.pendingPosts() - watchPings;
  if (std::exchange(pendingPosts_, pendingPosts) != pendingPosts) progressAt_ = now;
  hasGivenUp_ = now - progressAt_ >= kEfaGiveUpAfter;
  const auto holdsItUp = [&](const OpContext& context) {
    return isPending(context) && isUnderWay(context, waitsForSends, now - progressAt_ >= kStuckAfter);
  };
  if (hasGivenUp_) return true;
  if (!unpinged_.empty() || std::cmp_greater(std::ranges::count_if(queue.contexts(), holdsItUp), watchPings)) {
    watch_.progress(*pair_, [&](fi_addr_t peer) {
      const auto isHeldForIt = [&](const OpContext& context) { return context.peer == peer && mayUseBuffer(context); };
      return std::ranges::any_of(queue.contexts(), isHeldForIt);
    });
    return false;
  }
  if (watchPings > 0) return false;
  unpinged_.swap(toPingAgain_);
  return unpinged_.empty();
}

bool EfaClose::isUnderWay(const OpContext& post, bool waitsForSends, bool isStuck) const {
  switch (post.kind) {
    case PostKind::Internal:
      return post.peer != FI_ADDR_NOTAVAIL;  // a ping
    case PostKind::Send:
      return waitsForSends;
    case PostKind::Read:
      return release().closeWaitsForSends();
    case PostKind::Write:
      if (!release().closeWaitsForSends()) return false;
      // An emulated write waits for its target to read the bytes, and so does a first one for the handshake.
      return (pair_->writesNatively() && written_.contains(post.peer)) ||
             (!isStuck && !unreachable_.contains(post.peer));
    case PostKind::TaggedReceive:
      // On those releases a message is one packet or one read, and so it always ends.
      return !isStuck || release().mishandlesLongMessages();
    case PostKind::Receive:
    case PostKind::TaggedSend:
      break;
  }
  return false;
}

// Later releases can be left to wait for the sends themselves, since they drop those that a stopped peer refuses.
void EfaClose::finish() noexcept try {
  while (!isReady(release().retriesWhileClosing())) {
    pair_->progress();
    std::this_thread::yield();
  }
} catch (const std::bad_alloc&) {
  // It closes without more delay.
}

}  // namespace

void closeEfaEndpoint(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders,
                      ClosingEndpoints& closing) noexcept try {
  auto endpoint = std::make_unique<EfaClose>(std::move(pair), senders);
  if (endpoint->mustCloseNow()) return endpoint->finish();
  closing.add(std::move(endpoint));
} catch (const std::bad_alloc&) {
  // It has closed without delay.
}

}  // namespace weft::ofi
