#include "ofi/efa_queue_pair.h"

#include <rdma/fi_endpoint.h>

#include <algorithm>

#include "base/try.h"
#include "ofi/region.h"

namespace weft::ofi {
namespace {

// efa pins a packet buffer for each place in an endpoint's queues, which by default comes to over 100 MiB.
constexpr size_t kEfaPacketBytes = size_t{9} * 1024;

constexpr QueueSizes queueSizesFor(fabric::EndpointUse use, bool hasWrites) {
  if (use == fabric::EndpointUse::Sending) return {.transmit = 512, .receive = 256};
  if (use == fabric::EndpointUse::Control) return {.transmit = 512, .receive = 1024};
  // On older NICs the immediate data of each write uses up a receive buffer.
  return {.transmit = 256, .receive = hasWrites ? 1024U : 512U};
}

constexpr QueueSizes kLargestSizes = queueSizesFor(fabric::EndpointUse::Control, true);
static_assert(kLargestSizes.transmit + kLargestSizes.receive == kMostEfaPackets);

}  // namespace

Result<std::unique_ptr<EfaQueuePair>> EfaQueuePair::open(CompletionQueue& nicQueue, const ProviderInfo& provider,
                                                         BoundRegions& boundRegions, size_t nic,
                                                         fabric::EndpointUse use) {
  const QueueSizes sizes = queueSizesFor(use, provider.traits.hasWrites);
  const size_t unreadWrites = use == fabric::EndpointUse::Receiving ? provider.traits.maxUnreadWrites : 0;
  auto pair = std::make_unique<EfaQueuePair>(provider);
  pair->queue_ = WEFT_TRY(nicQueue.openForOneEndpoint(std::max(unreadWrites + kMostEfaPackets, 4 * kMostEfaPackets)));
  // An address is never given out twice, since it has a random key in it.
  pair->endpoint_ = WEFT_TRY(openRdmEndpoint(*pair->queue_, provider, boundRegions, nic, {}, sizes));
  // Older releases pin the buffers for sending only at the first send, and if that fails they say FI_EAGAIN for ever.
  if (!canLock(nicQueue.domain(), sizes.transmit * kEfaPacketBytes)) {
    return failure(callFailed("pinning its buffers", ENOMEM));
  }
  pair->getsOnlyWrites_ = use == fabric::EndpointUse::Receiving && provider.writesNatively;
  // A sender gets the address of a receiving endpoint only after that has inserted the sender's.
  pair->mayBeUnknown_ = use == fabric::EndpointUse::Receiving && pair->release_.crashesOnUnknownSenders();
  pair->pingReceive_.isDue = use != fabric::EndpointUse::Control;
  if (use != fabric::EndpointUse::Control) pair->queue_->notePeersHaveAnswered();
  const bool mayWait = !provider.writesNatively || pair->release_.closeWaitsForSends();
  if (use == fabric::EndpointUse::Receiving && provider.traits.hasWrites && mayWait) {
    pair->fence_.emplace([&own = *pair](fi_addr_t peer, fabric::Operation& done) { return own.ping(peer, done); },
                         !provider.writesNatively);
  }
  nicQueue.addProgressHook(*pair);
  return pair;
}

// A context that is free still describes its last post.
bool EfaQueuePair::hasWrittenTo(fi_addr_t peer) const {
  const auto wasWriteToIt = [&](const OpContext& context) {
    return context.kind == PostKind::Write && context.peer == peer && context.owner == nullptr && context.error == 0;
  };
  return (peer < written_.size() && written_[peer]) || std::ranges::any_of(queue_->contexts(), wasWriteToIt);
}

void EfaQueuePair::addPeer(fi_addr_t peer, const fabric::Address& address) {
  peers_ = std::max<size_t>(peers_, peer + 1);
  if (mayBeUnknown_) unknownTo_[peer] = address;
  if (fence_) fence_->addWriter(peer);
}

void EfaQueuePair::markKnownTo(fi_addr_t peer) {
  unknownTo_.erase(peer);
  if (fence_) fence_->markKnownTo(peer);
}

fabric::PostResult EfaQueuePair::ping(fi_addr_t peer, fabric::Operation& operation) {
  Result<fabric::PeerAddr> target = peer;
  if (const auto found = unknownTo_.find(peer); found != unknownTo_.end()) {
    target = endpoint_->insertAddress(EfaRelease::withoutEndpoint(found->second, 1));
  }
  if (!target) return fabric::PostResult::Failed;
  const auto submit = [&](OpContext* context) {
    context->peer = peer;
    return fi_send(endpoint_->handle(), nullptr, 0, nullptr, *target, context);
  };
  return post(PostKind::Internal, {}, [&] { return queue_->post(pingOwner_, operation, submit, CompleteBy::Queue); });
}

// Otherwise efa would keep each ping as an unexpected message.
void EfaQueuePair::receivePing() {
  const auto submit = [&](OpContext* context) {
    return fi_recv(endpoint_->handle(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, context);
  };
  const auto make = [&] { return queue_->postReceive(pingOwner_, pingReceive_, 0, submit, CompleteBy::Queue); };
  pingReceive_.isDue = post(PostKind::Internal, {}, make) == fabric::PostResult::Busy;
}

void EfaQueuePair::progress() {
  if (pingReceive_.isDue) receivePing();
  if (fence_) fence_->progress();
  queue_->runHooks();
  queue_->drain();
}

// A read can return nothing while immediate data is still queued, if the entries in front of that were efa's own. But
// it has then consumed at least one of those.
void EfaQueuePair::catchUp() {
  // With native writes, those are a writer's request for a handshake, one handshake each way, and its ping.
  constexpr size_t kOwnEntriesPerWriter = 4;
  const size_t ownEntries = std::min(kMostEfaPackets, getsOnlyWrites_ ? kOwnEntriesPerWriter * peers_ : SIZE_MAX);
  for (size_t emptyReads = 0; takesWrites_ && emptyReads < ownEntries; ++emptyReads) queue_->drain();
  queue_->drain();
}

}  // namespace weft::ofi
