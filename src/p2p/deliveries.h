// What closed comms have put on the channel, and their peers have not acknowledged yet. See base/delivery.h.
#pragma once

#include <cstdint>
#include <vector>

#include "base/delivery.h"
#include "link/peer.h"
#include "p2p/fault.h"

namespace weft::p2p {

// A point in a peer's channel, up to which the peer must acknowledge.
struct DeliveryMark {
  uint64_t sequence = 0;
  base::LastReport report;
};

class Deliveries {
 public:
  enum class Content : uint8_t {
    Messages,      // they were reported as sent
    Confirmation,  // of messages that we have received; without it their sender fails, and says so itself
  };

  explicit Deliveries(const link::Device& device) : device_(device), cancellations_(*device.setup.cancellations) {}

  [[nodiscard]] DeliveryMark markNow(link::Peer& peer) const {
    return {peer.channel().latest(), {device_.now(), cancellations_.count()}};
  }
  void noteCancellation() { cancellations_.note(); }

  void add(link::Peer& peer, const DeliveryMark& mark, Content content);
  void onPeerFailed(const link::Peer& peer, Fault& fault);
  // Warns that messages up to `mark` went down with their peer, unless the caller has aborted since.
  void reportLoss(const DeliveryMark& mark, Fault& fault) const;
  Delivery check();

 private:
  struct Entry {
    link::Peer* peer;
    DeliveryMark mark;
    Content content;
  };

  void dropAcknowledged();

  const link::Device& device_;
  base::Cancellations& cancellations_;
  std::vector<Entry> entries_;
};

}  // namespace weft::p2p
