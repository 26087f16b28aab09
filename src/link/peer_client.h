#pragma once

#include <cstddef>
#include <cstdint>

#include "base/codec.h"
#include "base/fault.h"
#include "link/endpoints.h"
#include "weft/interface.h"

namespace weft::stats {
struct Peer;
}

namespace weft::link {

// An upper layer's state for one peer. The peer owns its clients, and calls them under the device's lock.
class PeerClient : public Interface {
 public:
  // Control messages come once each, and in order. False means that this one breaks the protocol, and fails the peer.
  virtual bool onMessage(uint8_t type, base::Reader& reader) = 0;
  // Every few milliseconds, unless the peer is idle.
  virtual void tick() {}
  // After each tick, and at the end of each poll in which the peer was woken.
  virtual void service() {}
  // The lane's unconfirmed posts may have landed, may land yet, or may be lost; ignore their completions. A CloseLane
  // has just been queued, so none lands after the peer has read a message that is sent from now on. Move every pending
  // one into `orphans`. This must not throw.
  virtual void onOutLaneDropped(size_t /*lane*/, OrphanedPosts& /*orphans*/) {}
  // Nothing more lands from one of the peer's lanes. The immediate data of what did land may still be queued, or may be
  // lost.
  virtual void onInLaneClosed() {}
  // Whether onPeerFailed would keep the device waiting for the NIC. Polls bring that to an end.
  [[nodiscard]] virtual bool isSlowToFail() const { return false; }
  // The client is destroyed next. This must not allocate, since the cause may be a lack of memory.
  virtual void onPeerFailed(const base::SharedFault& /*fault*/) {}
  virtual void measure(stats::Peer& /*into*/) const {}
};

}  // namespace weft::link
