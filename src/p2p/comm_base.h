// What the two ends of a comm have in common.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "p2p/device_comms.h"
#include "p2p/peer_comms.h"

namespace weft::p2p {

// The caller holds the lock.
class CommBase : public base::Link<OfDevice>, public base::Link<OfPeer> {
 public:
  // Which requests a deregistration cancels.
  struct CancelFilter {
    const fabric::MrHandle& mr;
    bool wholeRange;  // also those that lie within it and have no registration

    [[nodiscard]] bool matches(const fabric::LocalBuffer& buffer) const;
  };

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] bool hasFault() const { return fault_ != nullptr; }
  [[nodiscard]] bool belongsTo(const PeerComms& peerComms) const { return peerComms_ == &peerComms; }
  [[nodiscard]] bool hasUntendedRequests() const;

  virtual void cancelRequests(const CancelFilter& filter, const base::SharedFault& fault) = 0;
  // Whether cancelling its requests would now hold the device's lock for seconds. Polls bring that to an end. `mr`
  // narrows it to the requests in one registration.
  [[nodiscard]] virtual bool isSlowToCancel(const fabric::MrHandle* /*mr*/) const { return false; }
  // Whether the network holds the buffer of a failed request; see ProgressEngine::holds.
  [[nodiscard]] virtual bool hasHeldBuffers() const = 0;
  // Fails what is unfinished, and lets go of the peer.
  virtual void onPeerFailed(const base::SharedFault& fault);
  // The process is exiting with this comm open. Tells Deliveries what to wait for, or that requests are abandoned.
  virtual void prepareToExit() = 0;
  // Closes the comm.
  virtual void destroy() = 0;

  // ---- For the WaitMeter.

  [[nodiscard]] virtual std::optional<OldestRequest> oldestRequest() const = 0;
  [[nodiscard]] Stall& stall() { return stall_; }
  [[nodiscard]] link::Time tendedAt() {
    if (testedWithoutLock_.load(std::memory_order_relaxed)) {
      testedWithoutLock_.store(false, std::memory_order_relaxed);
      tendedAt_ = device_.engine.now();
    }
    return tendedAt_;
  }
  [[nodiscard]] bool isPassive() const { return passive_; }

 protected:
  CommBase(DeviceComms& device, PeerComms& peerComms, uint64_t id);
  ~CommBase() { leavePeer(); }

  virtual void failAllRequests(const base::SharedFault& fault) = 0;
  // Open or failed ones.
  [[nodiscard]] virtual bool hasRequests() const = 0;
  // Fails the open requests, and waits until their buffers are free. It lets go of the lock meanwhile.
  void releaseBuffers();
  // What the test of a failed request returns: until the network has let go, that it is not done yet.
  [[gnu::cold, gnu::noinline]] Status reportOnceReleased(const base::SharedFault& fault);
  // A sign that the process is aborting. The user of a passive comm always has requests open, and judges aborts itself.
  void noteIfCancelling();

  // Requests that fail one after another for one reason share a fault, and so one line in the log.
  base::SharedFault faultFor(Error error);
  [[nodiscard]] base::SharedFault otherEndClosed() const;
  [[gnu::cold, gnu::noinline]] Status report(const base::SharedFault& fault);
  // Whether the test of an unfinished request can return at once, without the lock.
  [[nodiscard]] bool anotherThreadPolls() {
    if (!device_.engine.anotherThreadPolls(watch_)) return false;
    if (!testedWithoutLock_.load(std::memory_order_relaxed)) testedWithoutLock_.store(true, std::memory_order_relaxed);
    return true;
  }
  // The caller is testing a request that is unfinished.
  void makeProgress() {
    if (!passive_) device_.engine.poll();
    tendedAt_ = device_.engine.now();
  }

  // As Peer::send and sendSoon.
  template <class Message>
  [[gnu::noinline]] bool sendToPeer(const Message& message, std::span<const std::byte> payload = {}) {
    return peerComms_ != nullptr && peer().send(message, payload);
  }
  template <class Message>
  bool sendToPeerSoon(const Message& message, std::span<const std::byte> payload = {}) {
    return peerComms_ != nullptr && peer().sendSoon(message, payload);
  }
  [[nodiscard]] link::Peer& peer() const { return peerComms_->peer; }
  [[nodiscard]] std::string peerName() const { return peerComms_ != nullptr ? peer().name() : "the peer"; }

  DeviceComms& device_;
  PeerComms* peerComms_;  // null once the peer has failed
  uint64_t id_;
  uint64_t remoteId_ = 0;
  base::SharedFault fault_;          // set once the other end is closed or gone
  link::Time tendedAt_{};            // when a request was last posted, or an unfinished one tested
  bool passive_ = false;             // see Comm::makePassive
  base::SharedFault reportedFault_;  // by a passive comm, which does not log it

 private:
  void leavePeer();

  base::SharedFault lastFault_;
  base::PollerTurns::Watch watch_;
  std::atomic<bool> testedWithoutLock_ = false;  // since tendedAt() last looked
  Stall stall_;
};

// The entry points that are the same for a SendComm and a RecvComm.
template <class PublicComm>
class CommImpl : public PublicComm, public CommBase {
 public:
  Status registerMemory(const Memory& memory, Registration*& registration) override {
    return device_.registerMemory(memory, registration);
  }
  void deregisterMemory(Registration* registration) final { device_.deregisterMemory(registration, this); }
  void close() final {
    const Lock lock(device_.engine.mutex());
    if (device_.engine.traits().closesLate) releaseBuffers();
    destroy();
  }
  void makePassive() final {
    const Lock lock(device_.engine.mutex());
    passive_ = true;
  }
  [[nodiscard]] bool hasEnded() final {
    const Lock lock(device_.engine.mutex());
    return hasFault();
  }
  [[nodiscard]] Error lastError() final {
    const Lock lock(device_.engine.mutex());
    const base::SharedFault& fault = reportedFault_ ? reportedFault_ : fault_;
    return fault ? fault->error() : Error{Status::InternalError, "a call was refused; see the warning above"};
  }

 protected:
  CommImpl(DeviceComms& device, PeerComms& peerComms, uint64_t id) : CommBase(device, peerComms, id) {}
};

}  // namespace weft::p2p
