// The comm that a rank holds: its lock, its requests and its registrations.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/fair_lock.h"
#include "base/poll_tracker.h"
#include "coll/membership.h"
#include "stats/counters.h"
#include "weft/collective.h"

namespace weft::coll {

class Member final : public CollComm {
 public:
  Member(Setup setup, std::unique_ptr<Switchboard> board, std::vector<Handle> handles, size_t position, Seat seat,
         uint64_t number);

  // Drives the forming of the group. After a failure, which has been logged, the comm must still be closed.
  Status form(bool& formed);

  Status registerMemory(const Memory& memory, Registration*& registration) override;
  void deregisterMemory(Registration* registration) override;
  Status start(const Collective& collective, std::span<const Extent> input, std::span<const Extent> output,
               Request*& request) override;
  Status flush(Registration* registration, Request*& request) override;
  void close() override;

  // As Progressable::serve. The transport is served elsewhere.
  Activity progressInBackground();
  // As close does, but the comm stays.
  void depart();
  // Whether it has departed, and other ranks may still need it.
  [[nodiscard]] bool lingering();
  // These two are as in Delivering. Other ranks may need this one's shards, or its reducer, for their last results.
  Delivery delivery();
  [[nodiscard]] bool hasUntendedCalls();
  [[nodiscard]] bool disposable();
  [[nodiscard]] stats::Collectives finished();
  // Adds its group, unless that is still forming or has been left.
  void measure(stats::CollNet& into);

 private:
  struct Call final : Request, Job {
    explicit Call(Member& owner) : member(owner) {}
    Status test(bool& done, int* size) override { return member.test(*this, done, size); }

    Member& member;
    Time startedAt{};
  };

  Status test(Call& call, bool& done, int* size);
  Result<void> prepare(Call& call, const Collective& collective, std::span<const Extent> input,
                       std::span<const Extent> output) const;
  void drive();
  template <class Step>
  bool change(Step step);
  Status reportEnding();
  Delivery checkDelivery();

  base::FairLock mutex_;
  Transport& transport_;
  fabric::Clock& clock_;
  const Seat seat_;
  const uint64_t number_;  // among the groups of this process
  std::deque<Call> calls_;
  std::vector<Call*> spareCalls_;
  std::unordered_map<const Registration*, std::unique_ptr<Registered>> registered_;
  Membership membership_;

  stats::Collectives finished_;
  base::LastReport lastFinished_;
  Time tendedAt_{};
  bool owesResults_ = false;  // it has left in good order, and not all ranks are known to have theirs
  bool torn_ = false;
  bool endingReported_ = false;
  bool departed_ = false;
  bool closed_ = false;
  base::PollTracker pollTracker_;
};

}  // namespace weft::coll
