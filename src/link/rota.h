// Whose turn it is at a tick. Merely looking at hundreds of peers that have nothing to do would be most of what an idle
// process costs, so those rest in a queue until they are stirred or their time is up.
#pragma once

#include <cstddef>
#include <utility>

#include "base/list.h"
#include "link/timing.h"

namespace weft::link {

class Rota {
 public:
  class Member : public base::Link<Rota> {
   public:
    explicit Member(Rota& rota) : rota_(rota) { rota.active_.pushBack(*this); }
    ~Member() { rota_.restingRails_ -= restingRails_; }

    // Has it ticked from now on, until it rests again.
    void stir() {
      if (resting_) [[unlikely]]
        rota_.rouse(*this);
    }

   private:
    friend class Rota;

    Rota& rota_;
    bool resting_ = false;
    size_t restingRails_ = 0;
    Time restsUntil_{};
  };

  // `tick` may stir any member, and may let its own rest.
  template <class Tick>
  void goRound(Time now, Tick tick) {
    while (!resting_.empty() && resting_.front()->restsUntil_ <= now) rouse(*resting_.front());
    base::List<Member, Rota> due;
    while (Member* member = active_.popFront()) due.pushBack(*member);
    while (Member* member = due.front()) {
      active_.pushBack(*member);
      tick(*member);
    }
  }

  // Members get up in the order in which they lay down.
  void letRest(Member& member, Time until, size_t railsInUse) {
    member.resting_ = true;
    member.restsUntil_ = until;
    member.restingRails_ = railsInUse;
    restingRails_ += railsInUse;
    resting_.pushBack(member);
  }
  [[nodiscard]] size_t restingRails() const { return restingRails_; }

 private:
  [[gnu::noinline]] void rouse(Member& member) {
    member.resting_ = false;
    restingRails_ -= std::exchange(member.restingRails_, 0);
    active_.pushBack(member);
  }

  base::List<Member, Rota> active_;
  base::List<Member, Rota> resting_;
  size_t restingRails_ = 0;
};

}  // namespace weft::link
