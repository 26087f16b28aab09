// All the groups that a process is in. A member stays here after its comm has closed, for as long as others need it.
#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <memory>
#include <span>

#include "base/fair_lock.h"
#include "coll/member.h"
#include "coll/setup.h"

namespace weft::coll {

// A transport's handle, and then what marks it as ours.
using CollHandle = std::array<std::byte, sizeof(Handle) + 8>;

// What listen gives out. It is of no use after its first connect.
class Invitation final : public Interface {
 public:
  [[nodiscard]] CollHandle handle() const;
  [[nodiscard]] size_t device() const { return device_; }

 private:
  friend class Groups;

  Owner owner_ = nullptr;
  size_t device_ = 0;
  std::unique_ptr<Switchboard> board_;
};

// Thread-safe. The errors have not been logged.
class Groups final : public Delivering {
 public:
  Result<Invitation*> listen(Owner owner, size_t device, Transport& transport);
  void close(Invitation& invitation);
  // Closes the invitations that `owner` left behind.
  void release(Owner owner);

  // Starts to form a group; Member::form goes on with that. `setup` names the invitation's transport.
  // There are at most kMaxRanks handles, and more than `rank`.
  Result<Member*> join(Invitation& invitation, Setup setup, std::span<const CollHandle> handles, uint32_t rank);

  Activity progressInBackground() override;
  Delivery delivery() override;
  bool hasUntendedRequests() override;
  void prepareToExit() override;
  [[nodiscard]] bool drained();
  [[nodiscard]] bool inUse();
  void measure(stats::CollNet& into);

 private:
  void disposeOfMembers();

  base::FairLock mutex_;
  std::list<Invitation> invitations_;
  std::list<Member> members_;
  uint64_t joined_ = 0;
  stats::Collectives past_;  // of the members that are gone
};

}  // namespace weft::coll
