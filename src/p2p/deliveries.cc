#include "p2p/deliveries.h"

#include <algorithm>
#include <new>

#include "base/log.h"

namespace weft::p2p {
namespace {

void warnOfLoss(std::string_view cause) noexcept try {
  base::warn("messages that were reported as sent may be lost: {}", cause);
} catch (const std::bad_alloc&) {
  base::warnPlainly("messages that were reported as sent may be lost: out of memory");
}

}  // namespace

void Deliveries::add(const link::Peer& peer, const DeliveryMark& mark, Content content) noexcept try {
  dropAcknowledged();
  if (!peer.isAcknowledged(mark.sequence)) entries_.push_back({&peer, mark, content});
} catch (const std::bad_alloc&) {
  if (content == Content::Messages) warnOfLoss("out of memory");
}

void Deliveries::dropAcknowledged() {
  std::erase_if(entries_, [](const Entry& entry) { return entry.peer->isAcknowledged(entry.mark.sequence); });
}

void Deliveries::onPeerFailed(const link::Peer& peer, base::Fault& fault) {
  dropAcknowledged();
  for (const Entry& entry : entries_) {
    if (entry.peer == &peer && entry.content == Content::Messages) reportLoss(entry.mark, fault);
  }
  std::erase_if(entries_, [&](const Entry& entry) { return entry.peer == &peer; });
}

void Deliveries::reportLoss(const DeliveryMark& mark, base::Fault& fault) const noexcept {
  if (!mark.report.abortedSince(cancellations_) && fault.markLogged()) warnOfLoss(fault.error().message);
}

Delivery Deliveries::check() {
  dropAcknowledged();
  const link::Time timeout = engine_.setup().peerTimeout;
  const auto judge = [&](const Entry& entry) {
    if (entry.content == Content::Confirmation && entry.peer->seemsGone()) return Delivery::Done;
    return entry.mark.report.judge(engine_.now(), timeout, cancellations_);
  };
  Delivery overall = Delivery::Done;
  for (Entry& entry : entries_) {
    const Delivery state = judge(entry);
    overall = std::max(overall, state);
    if (state == Delivery::Done)
      warnOnce(entry, base::format("within WEFT_PEER_TIMEOUT ({:g} s)", link::seconds(timeout)));
  }
  std::erase_if(entries_, [&](const Entry& entry) { return judge(entry) == Delivery::Done; });
  return overall;
}

void Deliveries::warnOfUndelivered() {
  for (Entry& entry : entries_) warnOnce(entry, "yet, and this process seems to be aborting");
}

void Deliveries::warnOnce(Entry& entry, std::string_view when) {
  if (entry.content != Content::Messages || entry.mark.report.abortedSince(cancellations_)) return;
  const bool isNews =
      std::ranges::none_of(entries_, [&](const Entry& e) { return e.peer == entry.peer && e.warnedOf; });
  entry.warnedOf = true;
  if (isNews) warnOfLoss(base::format("{} has not confirmed them {}", entry.peer->name(), when));
}

}  // namespace weft::p2p
