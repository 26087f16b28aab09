// Which peers are ticked. Merely looking at hundreds of idle peers would be most of what an idle process costs, so
// those are parked until a set time, or until something activates them.
#pragma once

#include <cstddef>
#include <utility>

#include "base/list.h"
#include "link/timing.h"

namespace weft::link {

class TickScheduler {
 public:
  class Member : public base::Link<TickScheduler> {
   public:
    explicit Member(TickScheduler& scheduler) : scheduler_(scheduler) { scheduler.active_.pushBack(*this); }
    ~Member() { scheduler_.parkedRails_ -= parkedRails_; }

    // Has the member ticked from now on, until it is parked again.
    void activate() {
      if (isParked_) [[unlikely]]
        scheduler_.unpark(*this);
    }

   private:
    friend class TickScheduler;

    TickScheduler& scheduler_;
    bool isParked_ = false;
    size_t parkedRails_ = 0;
    Time parkedUntil_{};
  };

  // `tick` may activate any member, and may park the one that it is given.
  template <class Tick>
  void tickActive(Time now, Tick tick) {
    while (!parked_.empty() && parked_.front()->parkedUntil_ <= now) unpark(*parked_.front());
    base::List<Member, TickScheduler> due;
    while (Member* member = active_.popFront()) due.pushBack(*member);
    while (Member* member = due.front()) {
      active_.pushBack(*member);
      tick(*member);
    }
  }

  // The queue is not sorted: a member is unparked no sooner than those that were parked before it.
  void park(Member& member, Time until, size_t railsInUse) {
    member.isParked_ = true;
    member.parkedUntil_ = until;
    member.parkedRails_ = railsInUse;
    parkedRails_ += railsInUse;
    parked_.pushBack(member);
  }
  // The parked members' rails still send heartbeats, and so count towards the device's load.
  [[nodiscard]] size_t parkedRails() const { return parkedRails_; }

 private:
  [[gnu::noinline]] void unpark(Member& member) {
    member.isParked_ = false;
    parkedRails_ -= std::exchange(member.parkedRails_, 0);
    active_.pushBack(member);
  }

  base::List<Member, TickScheduler> active_;
  base::List<Member, TickScheduler> parked_;
  size_t parkedRails_ = 0;
};

}  // namespace weft::link
