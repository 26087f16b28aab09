#include "p2p/deliveries.h"

#include <algorithm>

#include "base/log.h"

namespace weft::p2p {

void Deliveries::add(link::Peer& peer, const DeliveryMark& mark, Content content) {
  dropAcknowledged();
  if (!peer.channel().isAcknowledged(mark.sequence)) entries_.push_back({&peer, mark, content});
}

void Deliveries::dropAcknowledged() {
  std::erase_if(entries_, [](const Entry& entry) { return entry.peer->channel().isAcknowledged(entry.mark.sequence); });
}

void Deliveries::onPeerFailed(const link::Peer& peer, Fault& fault) {
  dropAcknowledged();
  for (const Entry& entry : entries_) {
    if (entry.peer == &peer && entry.content == Content::Messages) reportLoss(entry.mark, fault);
  }
  std::erase_if(entries_, [&](const Entry& entry) { return entry.peer == &peer; });
}

void Deliveries::reportLoss(const DeliveryMark& mark, Fault& fault) const {
  if (!mark.report.abortedSince(cancellations_)) fault.reportLoss();
}

Delivery Deliveries::check() {
  dropAcknowledged();
  Delivery overall = Delivery::Done;
  const link::Peer* warnedOf = nullptr;
  std::erase_if(entries_, [&](const Entry& entry) {
    const bool holdsMessages = entry.content == Content::Messages;
    if (!holdsMessages && entry.peer->seemsGone()) return true;
    const Delivery state = entry.mark.report.judge(device_.now(), device_.setup.peerTimeout, cancellations_);
    overall = std::max(overall, state);
    if (state != Delivery::Done) return false;
    if (holdsMessages && !entry.mark.report.abortedSince(cancellations_) &&
        std::exchange(warnedOf, entry.peer) != entry.peer) {
      Fault({Status::RemoteError, base::format("{} has not confirmed them within WEFT_PEER_TIMEOUT ({:g} s)",
                                               entry.peer->name(), link::seconds(device_.setup.peerTimeout))})
          .reportLoss();
    }
    return true;
  });
  return overall;
}

}  // namespace weft::p2p
