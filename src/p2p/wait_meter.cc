#include "p2p/wait_meter.h"

#include <algorithm>
#include <utility>

#include "p2p/comm_base.h"

namespace weft::p2p {
namespace {

using link::Time;
using std::chrono::milliseconds;

// A caller that has not tested a request for this long is doing something else, and not waiting.
constexpr Time kTestedWithin = milliseconds(100);
// An idle peer is sampled seldom, and a request counts only from about when it was posted.
constexpr Time kUsualSampleInterval = milliseconds(10);
// Acknowledgements may wait for the peer's next tick. Beyond that, small messages are held up by the link.
constexpr Time kUsualAcknowledgement = milliseconds(20);
constexpr Time kSilenceOfALivingPeer = std::chrono::seconds(1);
// While other messages flow, word of the peer's post may only be queued behind them.
constexpr Time kLongestBacklog = std::chrono::seconds(10);

void keepLongest(stats::Nanoseconds& longest, Time time) { longest = std::max(longest, stats::nanoseconds(time)); }

}  // namespace

void DeviceWaits::measure(stats::DeviceWaits& into, Time now) const {
  const auto ago = [&](Time at) {
    return at == Time{} ? 0 : std::max<stats::Nanoseconds>(stats::nanoseconds(now - at), 1);
  };
  into = {stats::nanoseconds(total), stats::nanoseconds(longestEnded), ago(lastSentAt), ago(lastReceivedAt)};
}

Time WaitMeter::stalledSince(const Stall& stall, const OldestRequest& request) const {
  return stall.request == request ? stall.since : std::max(request.postedAt, sampledAt_);
}

void WaitMeter::sample() {
  const Time now = comms_.peer.clock().now();
  Time forPeer{};
  Time forAny{};
  Time sending = comms_.peer.stalledFor() > kUsualAcknowledgement ? now - sampledAt_ : Time{};
  CommBase* longest = nullptr;
  for (CommBase& comm : comms_.comms) {
    const std::optional<OldestRequest> request = comm.oldestRequest();
    Stall& stall = comm.stall();
    if (stall.request && stall.request != request) {
      device_.longestEnded = std::max(device_.longestEnded, sampledAt_ - stall.since);
    }
    stall = {request, request ? stalledSince(stall, *request) : Time{}};
    if (!request) continue;
    const Time span = std::min(now - sampledAt_, now - request->postedAt + kUsualSampleInterval);
    if (request->isMatched && request->isSend) sending = std::max(sending, span);
    if (comm.isPassive()) continue;  // CollNet keeps requests posted that nobody waits for
    if (!request->isMatched && (longest == nullptr || stall.since < longest->stall().since)) longest = &comm;
    if (sampledAt_ - comm.tendedAt() > kTestedWithin) continue;
    forAny = std::max(forAny, span);
    if (!request->isMatched) forPeer = std::max(forPeer, span);
  }
  waited_.forPeer += stats::nanoseconds(forPeer);
  waited_.forTransfers += stats::nanoseconds(forAny - forPeer);
  waited_.sending += stats::nanoseconds(sending);
  if (forAny > Time{}) device_.total += std::min(forAny, now - std::exchange(device_.countedUntil, now));
  sampledAt_ = now;
  noteTraffic(now);
  warnIfLong(longest != nullptr ? &longest->stall() : nullptr, longest != nullptr ? longest->tendedAt() : now);
}

void WaitMeter::noteTraffic(Time now) {
  const stats::Traffic before = std::exchange(traffic_, comms_.peer.traffic());
  if (traffic_.sent.messages != before.sent.messages) device_.lastSentAt = movedAt_ = now;
  if (traffic_.received.messages != before.received.messages) device_.lastReceivedAt = movedAt_ = now;
  // Messages that were reported as sent may still be queued for the link.
  if (!comms_.peer.isAcknowledged(comms_.peer.latestSequence())) movedAt_ = now;
}

// A peer that is silent, or that data does not reach, gets an error of its own instead.
void WaitMeter::warnIfLong(const Stall* longest, Time tendedAt) {
  const link::Peer& peer = comms_.peer;
  const Time limit = stats::longWait(peerTimeout_);
  if (longest == nullptr || !longest->request || sampledAt_ - longest->since < limit) {
    warned_ = false;
    return;
  }
  const Time recently = std::min(kSilenceOfALivingPeer, limit / 2);
  if (sampledAt_ - movedAt_ < recently && sampledAt_ - longest->since < limit + kLongestBacklog) return;
  const Time doubt = std::max(peer.silence(), peer.stalledFor());
  if (doubt >= recently || peer.seemsGone() || std::exchange(warned_, true)) return;
  const bool isSend = longest->request->isSend;
  base::warn(
      "a {} has waited {:.0f} s for {}, which is alive but has not posted the {}; {} messages have gone to it and {} "
      "have come{}. The wait goes on. That rank may be waiting too: `weft stats --job` finds the one that is not",
      isSend ? "send" : "receive", link::seconds(sampledAt_ - longest->since), peer.name(), isSend ? "receive" : "send",
      traffic_.sent.messages, traffic_.received.messages,
      sampledAt_ - tendedAt > limit / 2 ? ", and this rank has stopped testing the request" : "");
}

void WaitMeter::measure(stats::Peer& into) const {
  const Time now = comms_.peer.clock().now();
  into.comms = 0;
  into.waited = waited_;
  into.oldestSend = into.oldestReceive = into.unmatchedSend = into.unmatchedReceive = into.untestedFor = 0;
  std::optional<Time> tendedAt;
  for (CommBase& comm : comms_.comms) {
    ++into.comms;
    const std::optional<OldestRequest> request = comm.oldestRequest();
    if (!request) continue;
    keepLongest(request->isSend ? into.oldestSend : into.oldestReceive, now - request->postedAt);
    if (request->isMatched || comm.isPassive()) continue;
    keepLongest(request->isSend ? into.unmatchedSend : into.unmatchedReceive,
                now - stalledSince(comm.stall(), *request));
    tendedAt = std::max(tendedAt.value_or(Time{}), comm.tendedAt());
  }
  if (tendedAt) into.untestedFor = stats::nanoseconds(now - *tendedAt);
}

}  // namespace weft::p2p
