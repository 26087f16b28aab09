// Whose turn it is at a tick. Merely looking at hundreds of peers that have nothing to do would be most of what an idle
// process costs, so those rest in a queue until they are stirred or their time is up.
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

    // Has it ticked from now on, until it rests again.
    void activate() {
      if (parked_) [[unlikely]]
        scheduler_.unpark(*this);
    }

   private:
    friend class TickScheduler;

    TickScheduler& scheduler_;
    bool parked_ = false;
    size_t parkedRails_ = 0;
    Time parkedUntil_{};
  };

  // `tick` may stir any member, and may let its own rest.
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

  // Members get up in the order in which they lay down.
  void park(Member& member, Time until, size_t railsInUse) {
    member.parked_ = true;
    member.parkedUntil_ = until;
    member.parkedRails_ = railsInUse;
    parkedRails_ += railsInUse;
    parked_.pushBack(member);
  }
  [[nodiscard]] size_t parkedRails() const { return parkedRails_; }

 private:
  [[gnu::noinline]] void unpark(Member& member) {
    member.parked_ = false;
    parkedRails_ -= std::exchange(member.parkedRails_, 0);
    active_.pushBack(member);
  }

  base::List<Member, TickScheduler> active_;
  base::List<Member, TickScheduler> parked_;
  size_t parkedRails_ = 0;
};

}  // namespace weft::link
