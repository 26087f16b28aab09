// What a device's comms share, and what send and receive comms have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/fair_lock.h"
#include "base/id_table.h"
#include "base/list.h"
#include "base/poll_tracker.h"
#include "fabric/mr_cache.h"
#include "gpudirect/copier.h"
#include "gpudirect/flusher.h"
#include "gpudirect/local_rdma.h"
#include "link/progress_engine.h"
#include "p2p/bulk_protocol.h"
#include "p2p/deliveries.h"
#include "p2p/fault.h"

namespace weft::p2p {

class ListenerImpl;
class CommBase;
class Receiver;
class Sender;
struct OfDevice;
struct OfPeer;
struct OwingCredit;
struct Send;
struct WasPulled;

// Below this, going past the caches gains nothing.
inline constexpr size_t kLeastStreamedBytes = size_t{8} * 1024;

// Every entry point takes the mutex; everything below runs under it.
struct DeviceComms {
  DeviceComms(const link::Setup& setup, const Protocol::Facts& protocol, link::Client& client)
      : engine(setup, protocol.failover, client),
        mrCache(engine.device().endpoints.laneDomains(), protocol.access, engine.device().keys,
                setup.sharesRegistrations),
        localRdma(engine.device(), protocol.ignoredImmediate ? fabric::Access::Local : fabric::Access::RemoteRead),
        copier(localRdma, protocol.ignoredImmediate),
        flusher(*this),
        deliveries(engine.device()),
        eagerBytes(setup.eagerBytes),
        mediumAbove(setup.workers.empty() ? SIZE_MAX : eagerBytes / 2),
        streamedFrom(engine.device().traits.cpuCopies ? kLeastStreamedBytes : SIZE_MAX),
        maxMessageBytes(protocol.maxMessageBytes) {}

  // For a caller who is waiting.
  bool poll() {
    pollTracker.notePoll();
    return drive();
  }
  bool drive() {
    const bool moved = engine.poll();
    if (localRdma.busy()) localRdma.service();
    return moved;
  }

  // These two take the mutex. Through a comm, deregistering also ends its unregistered requests in the range.
  Status registerMemory(const Memory& memory, Registration*& registration);
  void deregisterMemory(Registration* registration, CommBase* through);

  // Whether a message that could go eagerly is better left to the workers, if its buffer has been granted already.
  [[nodiscard]] bool isMedium(size_t bytes) const { return bytes > mediumAbove; }

  // Null for none. Fails if it was made by another device.
  [[nodiscard]] bool resolve(Registration* registration, fabric::MrHandle*& mr) const {
    mr = static_cast<fabric::MrHandle*>(registration);
    return mr == nullptr || &mr->mrCache() == &mrCache;
  }

  base::FairLock mutex;
  base::PollTracker pollTracker;
  link::ProgressEngine engine;
  fabric::MrCache mrCache;
  LocalRdma localRdma;
  GpuCopier copier;
  Flusher flusher;
  Deliveries deliveries;
  const SharedFault closed = makeFault({});  // for the requests of a comm that closes; nobody sees it
  const size_t eagerBytes;
  const size_t mediumAbove;
  const size_t streamedFrom;  // only on tcp, and only into buffers that no GPU polls
  const size_t maxMessageBytes;

  base::List<CommBase, OfDevice> comms;
  base::IdTable<Sender> senders;
  base::IdTable<Receiver> receivers;
  uint64_t commsMade = 0;
  std::unordered_map<uint64_t, ListenerImpl*> listeners;
};

using Lock = std::lock_guard<base::FairLock>;

// A peer, as its comms see it.
struct Partner {
  link::Peer& peer;
  std::unique_ptr<Mover> mover;
  base::List<CommBase, OfPeer> comms{};
  base::List<Receiver, OwingCredit> owingCredit{};
  base::List<Send, WasPulled> pulled{};
  size_t eagerCost = 0;  // of our messages that may be waiting there
};

// One end of a comm.
class CommBase : public base::Link<OfDevice>, public base::Link<OfPeer> {
 public:
  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] bool hasFailed() const { return fault_ != nullptr; }
  [[nodiscard]] bool belongsTo(const Partner& partner) const { return partner_ == &partner; }

  // Fails what is unfinished, and lets go of the peer.
  virtual void onPeerFailed(const SharedFault& fault);
  // Closes the comm and destroys it. The caller holds the lock.
  virtual void dispose() = 0;
  virtual void measure(stats::Peer& into) const = 0;
  [[nodiscard]] bool hasUntendedRequests() const;
  // When the comm closes or the process exits: tells Deliveries what to wait for, or that requests are being cancelled.
  virtual void handOverDelivery() { noteIfCancelling(); }

 protected:
  CommBase(DeviceComms& device, Partner& partner, uint64_t id);
  ~CommBase();

  // Which requests a deregistration ends.
  struct CancelFilter {
    const fabric::MrHandle& mr;
    bool wholeRange;  // also those that lie within it and have no registration

    [[nodiscard]] bool hits(const Transfer& transfer) const;
  };

  virtual void endRequests(const CancelFilter& filter, const SharedFault& fault) = 0;
  virtual void endAllRequests(const SharedFault& fault) = 0;

  // Open or failed ones.
  [[nodiscard]] virtual bool hasRequests() const = 0;
  // The layer that takes a comm over always has requests open, and judges aborts itself.
  void noteIfCancelling() {
    if (!passive_ && hasRequests()) device_.deliveries.noteCancellation();
  }

  // Requests that fail one after another for one reason share a fault, and so one line in the log.
  SharedFault faultFor(Error error);
  [[gnu::cold, gnu::noinline]] Status report(const SharedFault& fault);
  // The caller waits for a request.
  void await() {
    if (!passive_) device_.poll();
    tendedAt_ = device_.engine.device().now();
  }
  void handOver();
  [[nodiscard]] bool isPassive() const { return passive_; }
  [[nodiscard]] bool isOver();
  [[nodiscard]] Error keptError();

  template <class Message>
  [[gnu::noinline]] bool tell(const Message& message, std::span<const std::byte> payload = {}) {
    return partner_ != nullptr && partner_->peer.channel().send(message, payload);
  }
  template <class Message>
  bool tellSoon(const Message& message, std::span<const std::byte> payload = {}) {
    return partner_ != nullptr && partner_->peer.channel().sendSoon(message, payload);
  }
  [[nodiscard]] std::string peerName() const { return partner_ != nullptr ? partner_->peer.name() : "the peer"; }

  DeviceComms& device_;
  Partner* partner_;  // null once the peer has failed
  uint64_t id_;
  uint64_t remoteId_ = 0;
  SharedFault fault_;      // set once the other end is closed or gone
  link::Time tendedAt_{};  // when a request that has to wait was last posted or tested

 private:
  friend struct DeviceComms;

  void leavePartner();

  SharedFault lastFault_;
  bool passive_ = false;
  SharedFault keptFault_;
};

// For a buffer that names a registration of another device.
[[gnu::cold, gnu::noinline]] Status reportForeignRegistration();

}  // namespace weft::p2p
