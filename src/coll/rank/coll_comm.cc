#include "coll/rank/coll_comm.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/try.h"
#include "stats/snapshot.h"

namespace weft::coll {

// Repeating a step that an exception cut short could post a shard twice and shift every later result. So the step
// after an exception aborts the group first.
template <class Part>
bool CollCommImpl::progressGuarded(Part& part) {
  if (std::exchange(interrupted_, true)) {
    member_.abort({Status::SystemError, base::format("rank {} ran out of memory", setup_.self.rank)});
  }
  const bool moved = part.progress();
  interrupted_ = false;
  return moved;
}

void CollCommImpl::progress() {
  pollTracker_.notePoll();
  setup_.transport->progress();
  progressGuarded(member_);
}

Activity CollCommImpl::progressInBackground() {
  if (pollTracker_.callersArePolling(mutex_)) return Activity::CallersArePolling;
  const std::scoped_lock lock(mutex_);
  return progressGuarded(member_) ? Activity::Moved : Activity::Idle;
}

Status CollCommImpl::form(bool& formed) {
  const std::scoped_lock lock(mutex_);
  progress();
  formed = member_.formed();
  if (formed) {
    base::info("collnet: rank {} of {} is connected, on {} (group {})", setup_.self.rank, setup_.self.ranks,
               member_.mode(), nameOfGroup(member_.group()));
  }
  if (formed || !member_.ended()) return Status::Ok;
  return base::report(member_.endReason().status, "collnet is not used: {}", member_.endReason().message);
}

size_t CollCommImpl::firstAggregators() {
  const std::scoped_lock lock(mutex_);
  return member_.firstAggregators();
}

void CollCommImpl::handOut() {
  const std::scoped_lock lock(mutex_);
  handedOut_ = true;
  setup_.usage->noteFormed();
}

void CollCommImpl::forgetCalls() {
  const std::scoped_lock lock(mutex_);
  finished_ = {};
  waited_ = {};
  wasCalled_ = false;
}

Status CollCommImpl::registerMemory(const Memory& memory, Registration*& registration) {
  registration = nullptr;
  auto made = std::make_unique<UserRegistration>();
  made->comm = this;
  made->memory = memory;
  WEFT_TRY(setup_.transport->registerMemory(memory, made->inner));
  registration = made.get();
  const std::scoped_lock lock(mutex_);
  registrations_.emplace(registration, std::move(made));
  return Status::Ok;
}

void CollCommImpl::deregisterMemory(Registration* registration) {
  const std::scoped_lock lock(mutex_);
  const auto entry = registrations_.extract(registration);
  if (!entry) return base::warn("collnet: the memory handle was not made by regMr on this comm, and is left alone");
  if (member_.pipeline().uses(*entry.mapped())) {
    setup_.cancellations->note();
    abortBecause("deregistered the memory of an unfinished collective");
  }
  setup_.transport->deregisterMemory(entry.mapped()->inner);
}

void CollCommImpl::abortBecause(std::string_view action) {
  member_.abort({Status::RemoteError,
                 base::format("rank {} {}. Likely cause: it is aborting; see its log", setup_.self.rank, action)});
}

Status CollCommImpl::start(const Collective& collective, std::span<const Extent> input, std::span<const Extent> output,
                           Request*& request) {
  request = nullptr;
  const std::scoped_lock lock(mutex_);
  if (member_.ended()) return reportEnd();
  if (spareCalls_.empty()) spareCalls_.push_back(&calls_.emplace_back(*this));
  CallRequest& call = *spareCalls_.back();
  if (const Result<void> prepared = prepare(call, collective, input, output); !prepared) {
    return base::report(prepared.error().status, "collnet: {}", prepared.error().message);
  }
  spareCalls_.pop_back();
  wasCalled_ = true;
  call.startedAt = lastCalledAt_ = setup_.clock->now();
  member_.pipeline().enqueue(call);
  progressGuarded(member_.pipeline());
  request = &call;
  return Status::Ok;
}

// Results arrive as the transport's receives, so the transport knows which NICs wrote them.
Status CollCommImpl::flush(Registration* registration, Request*& request) {
  ReceiveBuffer buffer;
  if (registration != nullptr) buffer.registration = static_cast<UserRegistration*>(registration)->inner;
  return setup_.transport->flush(this, {&buffer, 1}, request);
}

Result<void> CollCommImpl::prepare(Call& call, const Collective& collective, std::span<const Extent> input,
                                   std::span<const Extent> output) const {
  WEFT_TRY(validate(collective, setup_.self.ranks));
  const auto refuse = [&](std::string_view side, std::string_view problem) {
    return fail(Status::InvalidArgument, "the {} of {} {}", side, describe(collective), problem);
  };
  const Range window{0, collective.windowBytes};
  call.collective = collective;
  if (const auto assigned = call.input.assign(this, inputOf(setup_.self.rank, collective, window), input); !assigned) {
    return refuse("input", assigned.error().message);
  }
  if (const auto assigned = call.output.assign(this, outputOf(setup_.self.rank, collective, window), output);
      !assigned) {
    return refuse("output", assigned.error().message);
  }
  if (call.output.overlapsOutOfPlace(call.input)) return refuse("output", "overlaps its input without being in place");
  return {};
}

Status CollCommImpl::test(CallRequest& call, bool& done, int* size) {
  const std::scoped_lock lock(mutex_);
  if (!call.finished) progress();
  lastCalledAt_ = setup_.clock->roughNow();
  done = call.finished;
  if (!done) {
    if (member_.ended()) return reportEnd();
    if (lastCalledAt_ - waitingSince(call) >= stats::longWait(setup_.peerTimeout)) warnOfLongWait(call);
    return Status::Ok;
  }
  const Time wait = std::max(lastCalledAt_ - waitingSince(call), Time{});
  waited_ += wait;
  longestWait_ = std::max(longestWait_, wait);
  longWaitLogged_ = false;
  if (size != nullptr) *size = static_cast<int>(call.collective.windowBytes);
  lastFinished_ = {lastCalledAt_, setup_.cancellations->count()};
  finished_.count(call.collective, 0, call.collective.windowBytes);
  spareCalls_.push_back(&call);
  return Status::Ok;
}

Status CollCommImpl::reportEnd() {
  const auto& [status, reason] = member_.endReason();
  if (std::exchange(endLogged_, true)) return status;
  return base::report(
      status, "collnet: rank {} of {} cannot go on: {}. Last counters: {} collectives of {} bytes, waited {:.1f} s",
      setup_.self.rank, setup_.self.ranks, reason, finished_.total(), finished_.bytes, seconds(waited_));
}

void CollCommImpl::warnOfLongWait(const CallRequest& call) {
  if (std::exchange(longWaitLogged_, true)) return;
  base::warn(
      "collnet: rank {} of {} has waited {:.0f} s for {}, after {} collectives. Some rank has not started it, or a "
      "reducer is stuck. The wait goes on; `weft stats --job` finds which",
      setup_.self.rank, setup_.self.ranks, seconds(lastCalledAt_ - waitingSince(call)), member_.mode(),
      finished_.total());
}

void CollCommImpl::leave() {
  const std::scoped_lock lock(mutex_);
  const bool idle = member_.pipeline().idle();
  if (lifetime_ == Lifetime::Open) {
    lifetime_ = Lifetime::Left;
    const bool hasFailed = member_.ended() && !member_.endedInOrder();
    if (handedOut_) setup_.usage->noteLeft(wasCalled_, hasFailed || endLogged_, member_.mode());
    owesResults_ =
        idle && !member_.ended() && lastFinished_.at != Time{} &&
        lastFinished_.judge(setup_.clock->now(), setup_.peerTimeout, *setup_.cancellations) != Delivery::Done;
  }
  if (member_.formed() && idle) return member_.leave();
  if (!idle) setup_.cancellations->note();
  abortBecause("closed its communicator, or exited, with a collective unfinished");
}

void CollCommImpl::close() {
  leave();
  const std::scoped_lock lock(mutex_);
  for (const auto& [handle, registration] : registrations_) setup_.transport->deregisterMemory(registration->inner);
  registrations_.clear();
  setup_.transport->release(this);
  lifetime_ = Lifetime::Closed;
  if (!member_.formed()) return;
  const auto [allReduces, allGathers, reduceScatters] = finished_.byKind;
  base::info("collnet: rank {} of {} closed after {} all-reduces, {} all-gathers, {} reduce-scatters ({} bytes), on {}",
             setup_.self.rank, setup_.self.ranks, allReduces, allGathers, reduceScatters, finished_.bytes,
             member_.mode());
}

bool CollCommImpl::isStillNeeded() {
  const std::scoped_lock lock(mutex_);
  return lifetime_ != Lifetime::Open && !member_.done();
}

Delivery CollCommImpl::delivery() {
  const std::scoped_lock lock(mutex_);
  if (owesResults_) progress();
  return checkDelivery();
}

Delivery CollCommImpl::checkDelivery() {
  if (!owesResults_) return Delivery::Done;
  // After an orderly end, the first rank must still deliver End to the others.
  if (member_.endedInOrder() ? !member_.done() : !member_.ended()) {
    const Delivery state = lastFinished_.judge(setup_.clock->now(), setup_.peerTimeout, *setup_.cancellations);
    if (state != Delivery::Done) return state;
  }
  owesResults_ = false;
  if (!member_.endedInOrder()) {
    warnOfLostResults(member_.ended() ? member_.endReason().message
                                      : "not all have confirmed them within WEFT_PEER_TIMEOUT");
  }
  return Delivery::Done;
}

void CollCommImpl::warnOfUndelivered() {
  const std::scoped_lock lock(mutex_);
  if (owesResults_) warnOfLostResults("not all have confirmed them yet, and this process seems to be aborting");
}

void CollCommImpl::warnOfLostResults(std::string_view cause) {
  if (lastFinished_.abortedSince(*setup_.cancellations) || std::exchange(warnedOfLostResults_, true)) return;
  base::warn("collnet: rank {} has closed, but other ranks may lack their last results: {}", setup_.self.rank, cause);
}

bool CollCommImpl::hasUntendedCalls() {
  const std::scoped_lock lock(mutex_);
  if (lifetime_ != Lifetime::Open || member_.pipeline().idle()) return false;
  return setup_.clock->now() - lastCalledAt_ >= base::kDeliveryGrace;
}

bool CollCommImpl::canBeDestroyed() {
  const std::scoped_lock lock(mutex_);
  if (member_.ended()) checkDelivery();
  return lifetime_ == Lifetime::Closed && member_.done();
}

void CollCommImpl::measure(stats::CollNet& into) {
  const std::scoped_lock lock(mutex_);
  into.finished += finished_;
  if (lifetime_ == Lifetime::Closed || !member_.formed()) return;
  stats::Group& group = into.groups.emplace_back();
  group.id = nameOfGroup(member_.group());
  group.rank = setup_.self.rank;
  group.ranks = setup_.self.ranks;
  group.reducers = member_.mode();
  group.key = member_.group();
  group.aggregatorCount = static_cast<uint32_t>(member_.aggregatorCount());
  group.reducerCount = group.aggregatorCount > 0 ? group.aggregatorCount : group.ranks;
  group.finished = finished_;
  group.waited = stats::nanoseconds(waited_);
  group.longestEnded = stats::nanoseconds(longestWait_);
  if (member_.ended()) return;
  const Time now = setup_.clock->now();
  for (const CallRequest& call : calls_) {
    if (!call.linked()) continue;
    group.oldestCollective = std::max(group.oldestCollective, stats::nanoseconds(now - call.startedAt));
    group.stalled = std::max(group.stalled, stats::nanoseconds(now - waitingSince(call)));
  }
}

}  // namespace weft::coll
