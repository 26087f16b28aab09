// A device's connects that are under way. NCCL calls connect again and again with the same handle until it gets a comm.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "p2p/device_comms.h"

namespace weft::p2p {

// The caller holds the lock.
class PendingConnects {
 public:
  explicit PendingConnects(DeviceComms& device) : device_(device) {}

  // As in Transport.
  Status connect(Owner owner, const Handle& handle, SendComm*& comm);
  void release(Owner owner);
  // NCCL abandons connects, and before v11 never says so. This drops those that have failed and that nobody asks about.
  void dropAbandoned();

 private:
  using Key = std::pair<Owner, Handle>;

  struct Attempt {
    Sender* sender;
    link::Time calledAt;
  };
  struct Failure {
    Key key;
    link::Time calledAt;
  };

  Status advance(const Key& key, SendComm*& comm);
  Result<Sender*> begin(const Handle& handle);

  DeviceComms& device_;
  std::map<Key, Attempt> attempts_;
  link::Time droppedAt_{};
  std::optional<Failure> lastFailure_;
};

}  // namespace weft::p2p
