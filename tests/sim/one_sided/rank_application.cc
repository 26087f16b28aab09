// What the application's thread of a Rank does.
#include <algorithm>

#include "base/try.h"
#include "sim/one_sided/rank.h"

namespace weft::sim::one_sided {

bool Rank::stepApplication() {
  const bool goesOn = !conduct_.aborts || isInCollective_;
  if (deregistering_) return deregister();
  if (goesOn && connected_ < memberships_.size()) return connect();
  const size_t next = registered_ / memberships_.size();
  if (goesOn && next < job_.windows.size() && world_.now() >= job_.windows[next].notBefore) return registerWindow();
  if (conduct_.aborts && !closeContexts()) return false;
  for (size_t window = 0; window < job_.windows.size(); ++window) {
    if (isDeregistered_[window]) continue;
    if (!conduct_.aborts && (window >= next || !windows_.isFinished(rank_, window))) continue;
    world_.record("h{} deregisters w{}", rank_, window);
    windows_.onDeregistering(rank_, window);
    deregistering_ = window;
    return deregister();
  }
  const bool isOver = std::ranges::count(isDeregistered_, false) == 0 && (conduct_.aborts || open_.empty());
  return isOver && closeContexts() && leave();
}

bool Rank::connect() {
  Membership& membership = memberships_[connected_];
  bool done = false;
  const bool succeeded = call([&] {
    if (!membership.group)
      membership.group = std::make_unique<rma::Group>(membership.setup, *membership.listener, stagings_);
    WEFT_TRY(membership.group->connect(done));
    if (done)
      membership.context = plan_.opensContexts ? &membership.group->openContext() : &membership.group->firstContext();
    return Status::Ok;
  });
  isInCollective_ = succeeded && !done;
  if (isInCollective_) return false;
  if (succeeded) {
    world_.record("h{} has joined g{}", rank_, connected_++);
  } else {
    host_.call([&] { membership.group.reset(); });
    abortsAt_ = world_.now();
  }
  host_.call([&] { std::exchange(membership.listener, nullptr)->close(); });
  return true;
}

bool Rank::registerWindow() {
  const size_t window = registered_ / memberships_.size();
  Membership& membership = memberships_[registered_ % memberships_.size()];
  const Memory memory = windows_.memoryOf(rank_, window);
  bool done = false;
  const bool succeeded = call([&] {
    return membership.group->registerWindow(memory, job_.windows[window].signalsAreNeverReset, registering_, done);
  });
  isInCollective_ = succeeded && !done;
  if (isInCollective_) return false;
  if (succeeded) {
    world_.record("h{} has registered w{} in g{}", rank_, window, registered_ % memberships_.size());
    membership.windows[window] = registering_;
    ++registered_;
  } else {
    abortsAt_ = world_.now();
  }
  registering_ = nullptr;
  return true;
}

bool Rank::deregister() {
  const size_t window = deregistering_.value_or(0);
  for (Membership& membership : memberships_) {
    rma::Window*& registered = membership.windows[window];
    if (registered == nullptr) continue;
    call([&] {
      if (membership.group->tryDeregister(*registered)) registered = nullptr;
      return Status::Ok;
    });
    if (registered != nullptr) return false;
  }
  windows_.release(rank_, window);
  isDeregistered_[window] = true;
  deregistering_.reset();
  return true;
}

bool Rank::closeContexts() {
  for (Membership& membership : memberships_) {
    if (membership.context == nullptr) continue;
    call([&] {
      if (!plan_.opensContexts || membership.group->tryClose(*membership.context)) membership.context = nullptr;
      return Status::Ok;
    });
    if (membership.context != nullptr) return false;
  }
  return true;
}

bool Rank::leave() {
  for (Membership& membership : std::span(memberships_).first(connected_)) {
    bool mayClose = false;
    call([&] {
      mayClose = membership.group->tryLeave();
      return Status::Ok;
    });
    if (!mayClose) return false;
  }
  world_.record("h{} leaves", rank_);
  conduct_.hasLeft = true;
  conduct_.leftFailed = failedGroups() > 0;
  closeAll();
  if (plan_.exits) world_.after(0s, [this] { exit(0s); });
  return true;
}

void Rank::closeAll() {
  for (size_t window = 0; window < job_.windows.size(); ++window) windows_.onDeregistering(rank_, window);
  host_.call([&] {
    for (Membership& membership : memberships_) {
      membership.group.reset();
      if (membership.listener != nullptr) std::exchange(membership.listener, nullptr)->close();
    }
  });
  for (size_t window = 0; window < job_.windows.size(); ++window) windows_.release(rank_, window);
}

void Rank::exit(Time lingered) {
  constexpr Time kLinger = 500ms;
  if (!host_.alive()) return;
  if (host_.running()) {
    const bool drained = host_.call([&] { return host_.transport().drained(); });
    if (drained ||
        (lingered >= kLinger && host_.call([&] { return host_.transport().delivery(); }) == Delivery::Done)) {
      conduct_.exitedUndrained = !drained;
      return host_.kill();
    }
  }
  world_.after(2ms, [this, lingered] { exit(lingered + 2ms); });
}

}  // namespace weft::sim::one_sided
