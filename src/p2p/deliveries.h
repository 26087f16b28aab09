// What closed comms have sent on the control channel, and their peers have not acknowledged yet. See base/delivery.h.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/delivery.h"
#include "base/fault.h"
#include "link/progress_engine.h"

namespace weft::p2p {

// The control message up to which a peer must acknowledge.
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

  explicit Deliveries(const link::ProgressEngine& engine)
      : engine_(engine), cancellations_(*engine.setup().cancellations) {}

  [[nodiscard]] DeliveryMark markNow(const link::Peer& peer) const {
    return {peer.latestSequence(), {engine_.now(), cancellations_.count()}};
  }
  void noteCancellation() { cancellations_.note(); }

  void add(const link::Peer& peer, const DeliveryMark& mark, Content content) noexcept;
  void onPeerFailed(const link::Peer& peer, base::Fault& fault);
  // Warns that messages up to `mark` were lost with their peer, unless the caller has aborted since.
  void reportLoss(const DeliveryMark& mark, base::Fault& fault) const noexcept;
  // These two are as in Delivering.
  Delivery check();
  void warnOfUndelivered();

 private:
  struct Entry {
    const link::Peer* peer;
    DeliveryMark mark;
    Content content;
    bool warnedOf = false;
  };

  void dropAcknowledged();
  // One warning stands for all of a peer's entries.
  void warnOnce(Entry& entry, std::string_view when);

  const link::ProgressEngine& engine_;
  base::Cancellations& cancellations_;
  std::vector<Entry> entries_;
};

}  // namespace weft::p2p
