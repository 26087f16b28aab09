#pragma once

#include <cstdint>

#include "p2p/device_comms.h"
#include "p2p/receiver.h"

namespace weft::p2p {

// A listener. It has no deadline of its own: until a peer makes contact there is nobody to blame, and NCCL may poll
// it for as long as the other rank is held up elsewhere.
class ListenerImpl final : public Listener {
 public:
  // It lives until it is closed.
  static ListenerImpl& open(DeviceComms& device, Owner owner);

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] Owner owner() const { return owner_; }

  Status accept(RecvComm*& comm) override;
  void close() override;
  // The caller holds the lock.
  void destroy();

  void onConnecting(Receiver& receiver) { connecting_.pushBack(receiver); }
  void onCommitted(Receiver& receiver) { committed_.pushBack(receiver); }
  // A peer that was connecting to it has failed.
  void onPeerFailed(const base::SharedFault& fault);

 private:
  ListenerImpl(DeviceComms& device, Owner owner, uint64_t id) : device_(device), owner_(owner), id_(id) {}
  ~ListenerImpl() override = default;

  void warnOfLongWait();

  DeviceComms& device_;
  Owner owner_;
  uint64_t id_;
  base::List<Receiver, OfListener> connecting_;
  base::List<Receiver, OfListener> committed_;
  base::SharedFault fault_;
  link::Time waitingSince_{};
  link::Time lastCalledAt_{};
  bool waitReported_ = false;
};

}  // namespace weft::p2p
