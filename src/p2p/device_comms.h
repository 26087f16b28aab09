// What a device's comms share. Every entry point takes the engine's mutex, and everything below runs under it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "base/id_table.h"
#include "base/list.h"
#include "base/pool.h"
#include "gpudirect/copier.h"
#include "gpudirect/flusher.h"
#include "p2p/bulk_protocol.h"
#include "p2p/deliveries.h"
#include "p2p/last_counters.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "p2p/wait_meter.h"

namespace weft::p2p {

class CommBase;
class ListenerImpl;
struct OfDevice;

using Lock = link::ProgressEngine::Lock;

struct DeviceComms {
  DeviceComms(const link::Setup& setup, const BulkProtocol& protocol, link::DeviceClient& client);

  // These two take the mutex. Through a comm, deregistering also fails its unregistered requests in the range.
  Status registerMemory(const Memory& memory, Registration*& registration);
  void deregisterMemory(Registration* registration, CommBase* through);

  // A medium message could go eagerly, but is better left to the workers if its buffer has been granted already.
  [[nodiscard]] bool isMedium(size_t bytes) const { return bytes > mediumAbove; }
  // Null if it has been closed, or never was.
  [[nodiscard]] ListenerImpl* findListener(uint64_t id) const;
  void measure(stats::DeviceSnapshot& into) const;

  base::Pool<EagerSend> eagerSendPool;
  base::Pool<Send> sendPool;
  base::Pool<EarlyGrant> grantPool;
  base::Pool<Receive> receivePool;
  base::Pool<UnexpectedMessage> unexpectedPool;

  link::ProgressEngine engine;
  gpudirect::LocalRdma localRdma;
  gpudirect::Copier copier;
  gpudirect::Flusher flusher{engine, localRdma};
  Deliveries deliveries{engine};
  DeviceWaits waits;
  LastCounters lastCounters{*this};
  const base::SharedFault closed = base::makeFault({});  // for the requests of a comm that closes; nobody sees it
  const base::SharedFault deregistered =
      base::makeFault({Status::InvalidUsage, "a request's memory was deregistered before it finished"});
  const size_t eagerBytes;
  const size_t mediumAbove;
  const size_t streamedFrom;  // eager messages of this size are copied out past the CPU's caches
  const size_t maxMessageBytes;

  base::List<CommBase, OfDevice> comms;
  base::IdTable<Sender> senders;
  base::IdTable<Receiver> receivers;
  uint64_t commsMade = 0;
  std::unordered_map<uint64_t, ListenerImpl*> listeners;
  alignas(64) std::atomic<uint64_t> passiveReceivesEnded{0};  // apart, since other threads spin on it
};

}  // namespace weft::p2p
