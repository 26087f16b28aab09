// Measures whom a device's requests wait for. It looks at the comms at each tick, so the data path counts nothing.
#pragma once

#include <cstdint>
#include <optional>

#include "link/timing.h"
#include "stats/counters.h"

namespace weft::p2p {

class PeerComms;

// The oldest unfinished request of a comm.
struct OldestRequest {
  bool isSend = false;
  bool isMatched = false;  // the peer has posted its side, so only the transfer is left
  int tag = 0;
  uint32_t ordinal = 0;
  link::Time postedAt{};

  bool operator==(const OldestRequest&) const = default;
};

// Kept in each comm. NCCL posts receives ahead, so a request's age says less than how long it has been the oldest.
struct Stall {
  std::optional<OldestRequest> request;
  link::Time since{};
};

// The sums over a device's peers, in which overlapping waits count once.
struct DeviceWaits {
  void measure(stats::DeviceWaits& into, link::Time now) const;

  link::Time total{};
  link::Time countedUntil{};
  link::Time longestEnded{};
  link::Time lastSentAt{};
  link::Time lastReceivedAt{};
};

// One for each peer.
class WaitMeter {
 public:
  WaitMeter(PeerComms& comms, DeviceWaits& device, link::Time now, link::Time peerTimeout)
      : comms_(comms), device_(device), peerTimeout_(peerTimeout), sampledAt_(now) {}

  void sample();
  void measure(stats::Peer& into) const;

 private:
  [[nodiscard]] link::Time stalledSince(const Stall& stall, const OldestRequest& request) const;
  void noteTraffic(link::Time now);
  void warnIfLong(const Stall* longest, link::Time tendedAt);

  PeerComms& comms_;
  DeviceWaits& device_;
  const link::Time peerTimeout_;
  link::Time sampledAt_;
  stats::PeerWaits waited_;
  stats::Traffic traffic_;  // at the last sample
  link::Time movedAt_{};    // when it last changed
  bool warned_ = false;
};

}  // namespace weft::p2p
