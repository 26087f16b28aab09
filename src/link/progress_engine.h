// One device's link layer: it polls the network, routes what arrives, and keeps the time. It has no thread of its own.
//
// Its mutex is the device's lock. Every entry point of the layers above takes it, and all else here requires it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/fair_lock.h"
#include "base/poll_tracker.h"
#include "base/poller_turns.h"
#include "fabric/mr_cache.h"
#include "link/peer_table.h"

namespace weft::link {

class ImmediateSink : public fabric::WriteLocator {
 public:
  // A remote write has landed. Nothing but its immediate data says which write it was.
  virtual void onImmediate(const fabric::Completion& completion) = 0;
};

class PollHook : public Interface {
 public:
  virtual void afterPoll() = 0;
};

// What the link layer must know about the protocol that moves bulk data.
struct ProtocolInfo {
  std::string name;
  bool postsReceives = false;                     // on the lanes' endpoints
  fabric::Access access = fabric::Access::Local;  // what peers do with registered memory
  ImmediateSink* immediates = nullptr;
};

class ProgressEngine {
 public:
  using Lock = std::lock_guard<base::FairLock>;

  ProgressEngine(const Setup& setup, ProtocolInfo protocol, DeviceClient& client);
  ProgressEngine(const ProgressEngine&) = delete;
  ProgressEngine& operator=(const ProgressEngine&) = delete;
  ~ProgressEngine() { shutDown(); }

  Result<void> open();
  // Fails and removes every peer. The engine is of no use afterwards.
  void shutDown();

  // These three need no lock.
  [[nodiscard]] base::FairLock& mutex() { return mutex_; }
  [[nodiscard]] bool callersArePolling() { return pollTracker_.callersArePolling(mutex_); }
  [[nodiscard]] bool anotherThreadPolls(base::PollerTurns::Watch& watch) { return turns_.anotherPolls(watch, mutex_); }
  // A thread that posts will be waiting next, and has the device's state in its cache.
  void notePost() { turns_.notePost(); }

  [[nodiscard]] const Setup& setup() const { return device_.setup; }
  [[nodiscard]] const fabric::Traits& traits() const { return device_.traits; }
  [[nodiscard]] std::span<const fabric::Nic> nics() const { return device_.nics; }
  [[nodiscard]] Time now() const { return device_.now(); }
  Time refreshClock() { return device_.clock.refresh(); }

  [[nodiscard]] Handle handleFor(uint64_t listener) const;
  Result<Peer*> connect(const ListenHandle& target) { return peers_.connect(target); }

  [[nodiscard]] PacketPool& packets() { return device_.packets; }
  [[nodiscard]] PacketPool makePacketPool(fabric::Access access) { return {device_.setup, device_.keys, access}; }
  [[nodiscard]] fabric::MrCache& mrCache() { return mrCache_; }
  // For memory that may have been sent from. No request may use it any more. On return it is safe to free.
  // It may let go of the lock meanwhile.
  void deregister(fabric::MrHandle& mr);
  // Whether an endpoint that closes late may still use some of `bytes`. They must not go back to their owner until
  // then.
  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const { return device_.setup.domain->holds(bytes); }
  // For a caller who waits for that to end. It lets go of the lock for a moment, so that other callers are not held up.
  void pollAndYield();

  // Both return whether anything moved, routine heartbeats aside. `poll` is for a caller who is waiting, and keeps the
  // background thread away.
  bool poll() {
    pollTracker_.notePoll();
    turns_.notePoll();
    return drive();
  }
  [[gnu::flatten]] bool drive();
  // The bootstrap sockets are otherwise read only at each tick.
  void pollBootstrap();
  // Null for none.
  void setPollHook(PollHook* hook) { pollHook_ = hook; }
  // An allocation has failed in the middle of some step, which may have lost a message or a completion. So every peer
  // fails, and with it every request that might otherwise wait for ever.
  [[gnu::cold, gnu::noinline]] void onOutOfMemory() noexcept;

  // For a process that is about to exit, and so may not reach the next tick.
  void acknowledgeAllSoon();
  // Whether living peers have acknowledged all that we sent, and no acknowledgement of ours is due.
  [[nodiscard]] bool drained() const;
  void measure(stats::DeviceSnapshot& into) const { peers_.measure(into); }

 private:
  friend class Loopback;

  static constexpr size_t kBatch = 64;

  template <class Step>
  void guarded(Step step);
  // Returns whether it emptied the completion queue.
  bool pollDomain(fabric::Domain& domain);
  void onPacket(PostedPacket& packet);
  [[gnu::noinline]] void tick();
  void readStatus();
  void replaceIfDue(ControlEndpoint& control);
  [[gnu::noinline]] void postForAwakePeers();
  [[gnu::noinline]] void serviceAwakePeers();

  base::PollerTurns turns_;
  base::FairLock mutex_;
  base::PollTracker pollTracker_;
  ProtocolInfo protocol_;
  DeviceState device_;
  fabric::MrCache mrCache_;
  PeerTable peers_;
  std::vector<fabric::Domain*> domains_;
  std::array<fabric::Completion, kBatch> completions_;
  PollHook* pollHook_ = nullptr;
  Time nextTickAt_{};
  Time nextSupplyCheckAt_{};
  Time nextTrimAt_{};
  size_t mostPeers_ = 0;  // that it has had at once
  size_t events_ = 0;     // since the last poll
};

}  // namespace weft::link
