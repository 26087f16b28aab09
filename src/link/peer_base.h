// The part of a peer that its rails, channel and lanes all use: its name, its state and its clients.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/assert.h"
#include "link/device_state.h"
#include "link/peer_client.h"

namespace weft::link {

// A peer only ever moves down this list.
enum class PeerState : uint8_t {
  Connecting,  // the handshake has not brought its PeerInfo yet
  Connected,
  Failed,  // we have given up on it, but its process may live, and may still write to us
  Gone,    // its process has ended, or has given up on us: it writes no more
};

class PeerBase : public base::Link<>, public TickScheduler::Member {
 public:
  explicit PeerBase(DeviceState& device) : Member(device.scheduler), device_(device) {}

  // The peer as the log calls it.
  [[nodiscard]] const std::string& name() const { return name_; }
  void setName(std::string name) { name_ = std::move(name); }
  [[nodiscard]] PeerState state() const { return state_; }
  [[nodiscard]] bool failed() const { return state_ >= PeerState::Failed; }
  // Gone, and not merely by giving up on us: its endpoints will never be used again.
  void setExited() { hasExited_ = true; }
  [[nodiscard]] bool hasExited() const { return hasExited_; }
  // While no comm uses it, no lane is opened, and its silence is no fault unless we wait for an acknowledgement.
  void setInUse(bool inUse) { inUse_ = inUse; }
  [[nodiscard]] bool inUse() const { return inUse_; }

  // Has the peer and its clients serviced at the end of this poll, or of the next.
  void wake() {
    if (!Link<>::linked()) device_.awakePeers.pushBack(*this);
  }

  // The same, ahead of the other peers.
  void wakeFirst() { device_.awakePeers.pushFront(*this); }

  // Only records the failure, and so is safe to call anywhere. The peer is torn down at the end of the poll, or
  // of a later one if its fence would keep the device waiting.
  [[gnu::cold, gnu::noinline]] void fail(Error error, PeerState to = PeerState::Failed) {
    if (!failed()) *fault_ = base::Fault(std::move(error));
    if (to > state_) setState(to);
    wake();
  }

  // The next poll tears it down, however long that takes, since a call that has failed must let go of its buffers. The
  // text is short enough to need no allocation.
  void failForLackOfMemory() noexcept {
    mustEndAtOnce_ = true;
    fail({Status::SystemError, "out of memory"});
  }

  template <class Visit>
  void forEachClient(Visit visit) const {
    for (size_t client = 1; client < kAddressees; ++client) visit(*clients_[client]);
  }

 protected:
  void setState(PeerState to) {
    WEFT_ASSERT(to > state_, "a peer never returns to an earlier state");
    state_ = to;
  }

  DeviceState& device_;
  std::array<std::unique_ptr<PeerClient>, kAddressees> clients_;  // by Addressee; the first stays null
  const base::SharedFault fault_ = base::makeFault({});           // made ahead, so that failing allocates nothing
  bool mustEndAtOnce_ = false;

 private:
  std::string name_;
  PeerState state_ = PeerState::Connecting;
  bool inUse_ = false;
  bool hasExited_ = false;
};

}  // namespace weft::link
