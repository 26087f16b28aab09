#include "ofi/closing_endpoints.h"

#include <rdma/fi_endpoint.h>

#include <algorithm>
#include <new>
#include <thread>
#include <utility>

#include "base/overlap.h"

namespace weft::ofi {
namespace {

// A post that makes no progress for this long, to a peer that answers, waits for a packet that will not come.
constexpr std::chrono::seconds kStuckAfter{1};
// A stopped peer whose buffers are full refuses packets for ever. This must be longer than the NIC tries a silent peer.
constexpr std::chrono::seconds kGiveUpAfter{60};

bool isPending(const OpContext& context) { return context.owner != nullptr; }

}  // namespace

ClosingEndpoint::ClosingEndpoint(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders)
    : pair_(std::move(pair)) {
  CompletionQueue& queue = pair_->queue();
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
  const auto isReceiving = [](const OpContext& it) { return isPending(it) && it.kind == PostKind::TaggedReceive; };
  if (mayHavePartOfAMessage() || std::ranges::any_of(queue.contexts(), isReceiving)) toPingAgain_ = unpinged_;
}

ClosingEndpoint::~ClosingEndpoint() {
  pair_->catchUp();
  if (mayHavePartOfAMessage() || (hasGivenUp_ && release().retriesWhileClosing())) pair_->forgetPeers();
}

bool ClosingEndpoint::mustCloseNow() const {
  const auto isReading = [](const OpContext& context) { return isPending(context) && context.kind == PostKind::Read; };
  return pair_->takesWrites() || std::ranges::any_of(pair_->queue().contexts(), isReading);
}

// The other packets of a message that has failed may still be on their way.
bool ClosingEndpoint::holds(std::span<const std::byte> bytes) const {
  return std::ranges::any_of(pair_->queue().contexts(), [&](const OpContext& context) {
    const bool hasFailed = context.error != 0 && context.error != ECANCELED;
    return (isPending(context) || hasFailed) && base::overlap(context.buffer, bytes);
  });
}

void ClosingEndpoint::pingPeers() {
  while (const OpContext* failed = pair_->queue().takeFailed()) {
    unreachable_.insert(failed->peer);
    unpinged_.erase(failed->peer);
    // Its packets may still arrive, and efa answers them. No answer may be left to time out after forgetPeers.
    if (!mayHavePartOfAMessage()) toPingAgain_.erase(failed->peer);
  }
  std::erase_if(unpinged_, [&](fi_addr_t peer) { return pair_->ping(peer) != fabric::PostResult::Busy; });
}

bool ClosingEndpoint::isReady(bool waitsForSends) {
  pingPeers();
  const Clock::time_point now = Clock::now();
  const CompletionQueue& queue = pair_->queue();
  if (std::exchange(pendingPosts_, queue.pendingPosts()) != queue.pendingPosts()) progressAt_ = now;
  hasGivenUp_ = now - progressAt_ >= kGiveUpAfter;
  const auto holdsItUp = [&](const OpContext& context) {
    return isPending(context) && isUnderWay(context, waitsForSends, now - progressAt_ >= kStuckAfter);
  };
  if (hasGivenUp_) return true;
  if (!unpinged_.empty() || std::ranges::any_of(queue.contexts(), holdsItUp)) return false;
  unpinged_.swap(toPingAgain_);
  return unpinged_.empty();
}

bool ClosingEndpoint::isUnderWay(const OpContext& post, bool waitsForSends, bool isStuck) const {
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
void ClosingEndpoint::finish() noexcept try {
  while (!isReady(release().retriesWhileClosing())) {
    pair_->progress();
    std::this_thread::yield();
  }
} catch (const std::bad_alloc&) {
  // It closes without more delay.
}

ClosingEndpoints::~ClosingEndpoints() {
  for (ClosingEndpoint& endpoint : closing_) endpoint.finish();
}

void ClosingEndpoints::close(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders) noexcept try {
  std::list<ClosingEndpoint> added;
  ClosingEndpoint& endpoint = added.emplace_back(std::move(pair), senders);
  if (endpoint.mustCloseNow()) return endpoint.finish();
  if (!endpoint.isReady()) closing_.splice(closing_.end(), added);
} catch (const std::bad_alloc&) {
  // It has closed without delay.
}

void ClosingEndpoints::closeThoseReady() {
  closing_.remove_if([](ClosingEndpoint& endpoint) { return endpoint.isReady(); });
}

bool ClosingEndpoints::holds(std::span<const std::byte> bytes) const {
  return std::ranges::any_of(closing_, [&](const ClosingEndpoint& endpoint) { return endpoint.holds(bytes); });
}

void ClosingEndpoints::release(std::span<const std::byte> bytes) noexcept {
  closing_.remove_if([&](ClosingEndpoint& endpoint) {
    if (!endpoint.holds(bytes)) return false;
    endpoint.finish();
    return true;
  });
}

}  // namespace weft::ofi
