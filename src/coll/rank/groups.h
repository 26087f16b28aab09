// All the groups that a process is in. A comm stays here after it is closed, for as long as other ranks need it.
#pragma once

#include <array>
#include <list>

#include "coll/rank/coll_comm.h"
#include "stats/snapshot.h"

namespace weft::coll {

// A transport's handle, and then a Preamble.
using CollHandle = std::array<std::byte, sizeof(Handle) + 8>;

// What listen gives out. It serves one connect.
class CollListener final : public Interface {
 public:
  [[nodiscard]] CollHandle handle() const;
  [[nodiscard]] Owner owner() const { return owner_; }
  [[nodiscard]] size_t device() const { return device_; }

 private:
  friend class Groups;

  Owner owner_ = nullptr;
  size_t device_ = 0;
  std::unique_ptr<Connector> connector_;
};

// Thread-safe. The errors have not been logged.
class Groups final : public Delivering {
 public:
  Result<CollListener*> listen(Owner owner, size_t device, Transport& transport);
  void close(CollListener& listener);
  // Closes the listeners that `owner` left behind.
  void release(Owner owner);

  // Starts to form a group; CollCommImpl::form completes that. `setup.transport` must be the listener's.
  // The caller has checked that rank < handles.size() <= kMaxRanks.
  Result<CollCommImpl*> join(CollListener& listener, Setup setup, std::span<const CollHandle> handles, uint32_t rank);

  Activity progressInBackground() override;
  Delivery delivery() override;
  bool hasUntendedRequests() override;
  void warnOfUndelivered() override;
  void prepareToExit() override;
  [[nodiscard]] bool drained();
  [[nodiscard]] bool inUse();
  void measure(stats::CollNet& into);

 private:
  void removeFinishedComms();

  base::FairLock mutex_;
  std::list<CollListener> listeners_;
  std::list<CollCommImpl> comms_;
  stats::CollNet former_;  // the counts of the comms that are gone
};

}  // namespace weft::coll
