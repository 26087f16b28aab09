#include "coll/member.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "stats/snapshot.h"

namespace weft::coll {

Member::Member(Setup setup, std::unique_ptr<Switchboard> board, std::vector<Handle> handles, size_t position, Seat seat,
               uint64_t number)
    : transport_(*setup.transport),
      clock_(*setup.clock),
      seat_(seat),
      number_(number),
      membership_(std::move(setup), std::move(board), std::move(handles), position, seat) {}

// A step that an exception cut short, when repeated, could post a shard twice and shift every later result.
template <class Step>
bool Member::change(Step step) {
  if (std::exchange(torn_, true)) {
    membership_.abandon({Status::SystemError, base::format("rank {} ran out of memory", seat_.rank)});
  }
  const bool moved = step();
  torn_ = false;
  return moved;
}

Status Member::form(bool& formed) {
  const std::scoped_lock lock(mutex_);
  drive();
  formed = membership_.formed();
  if (formed) base::info("collnet: rank {} of {} is connected, on {}", seat_.rank, seat_.ranks, membership_.mode());
  if (formed || !membership_.ending()) return Status::Ok;
  const auto& [status, reason] = *membership_.ending();
  return base::report(status, "collnet is not used: {}", reason);
}

Status Member::registerMemory(const Memory& memory, Registration*& registration) {
  registration = nullptr;
  auto registered = std::make_unique<Registered>();
  registered->comm = this;
  registered->memory = memory;
  if (const Status status = transport_.registerMemory(memory, registered->inner); status != Status::Ok) return status;
  registration = registered.get();
  const std::scoped_lock lock(mutex_);
  registered_.emplace(registration, std::move(registered));
  return Status::Ok;
}

void Member::deregisterMemory(Registration* registration) {
  const std::scoped_lock lock(mutex_);
  const auto entry = registered_.extract(registration);
  if (!entry) return base::warn("collnet: the memory handle was not made by regMr on this comm, and is left alone");
  if (membership_.pipeline().uses(*entry.mapped())) {
    membership_.setup().cancellations->note();
    membership_.abandon(
        {Status::RemoteError, base::format("rank {} deregistered the memory of an unfinished collective. "
                                           "Likely cause: it is aborting; see its log",
                                           seat_.rank)});
  }
  transport_.deregisterMemory(entry.mapped()->inner);
}

Status Member::start(const Collective& collective, std::span<const Extent> input, std::span<const Extent> output,
                     Request*& request) {
  request = nullptr;
  const std::scoped_lock lock(mutex_);
  if (membership_.ending()) return reportEnding();
  if (spareCalls_.empty()) spareCalls_.push_back(&calls_.emplace_back(*this));
  Call& call = *spareCalls_.back();
  if (const Result<void> prepared = prepare(call, collective, input, output); !prepared) {
    return base::report(prepared.error().status, "collnet: {}", prepared.error().message);
  }
  spareCalls_.pop_back();
  call.startedAt = tendedAt_ = clock_.now();
  membership_.pipeline().enqueue(call);
  change([&] { return membership_.pipeline().advance(); });
  request = &call;
  return Status::Ok;
}

// Results arrive as the transport's receives, so it knows which NICs wrote them.
Status Member::flush(Registration* registration, Request*& request) {
  const ReceiveBuffer buffer{.registration =
                                 registration != nullptr ? static_cast<Registered*>(registration)->inner : nullptr};
  return transport_.flush(this, {&buffer, 1}, request);
}

Result<void> Member::prepare(Call& call, const Collective& collective, std::span<const Extent> input,
                             std::span<const Extent> output) const {
  if (Result<void> valid = validate(collective, seat_.ranks); !valid) return valid;
  const auto refuse = [&](std::string_view side, std::string_view problem) {
    return failure(Status::InvalidArgument, base::format("the {} of {} {}", side, describe(collective), problem));
  };
  const Range window{0, collective.windowBytes};
  call.collective = collective;
  if (const auto laid = call.input.assign(*this, givenBy(seat_.rank, collective, window), input); !laid) {
    return refuse("input", laid.error().message);
  }
  if (const auto laid = call.output.assign(*this, takenBy(seat_.rank, collective, window), output); !laid) {
    return refuse("output", laid.error().message);
  }
  if (call.output.overlapsOutOfPlace(call.input)) return refuse("output", "overlaps its input without being in place");
  return {};
}

Status Member::test(Call& call, bool& done, int* size) {
  const std::scoped_lock lock(mutex_);
  if (!call.finished) drive();
  tendedAt_ = clock_.roughNow();
  done = call.finished;
  if (!done) return membership_.ending() ? reportEnding() : Status::Ok;
  if (size != nullptr) *size = static_cast<int>(call.collective.windowBytes);
  lastFinished_ = {tendedAt_, membership_.setup().cancellations->count()};
  finished_.count(call.collective, 0, call.collective.windowBytes);
  spareCalls_.push_back(&call);
  return Status::Ok;
}

void Member::drive() {
  pollTracker_.notePoll();
  transport_.progress();
  change([&] { return membership_.advance(); });
}

Status Member::reportEnding() {
  const auto& [status, reason] = *membership_.ending();
  if (std::exchange(endingReported_, true)) return status;
  return base::report(status, "collnet: rank {} of {} cannot go on: {}", seat_.rank, seat_.ranks, reason);
}

Activity Member::progressInBackground() {
  if (pollTracker_.callersArePolling(mutex_)) return Activity::CallersArePolling;
  const std::scoped_lock lock(mutex_);
  return change([&] { return membership_.advance(); }) ? Activity::Moved : Activity::Idle;
}

void Member::depart() {
  const std::scoped_lock lock(mutex_);
  const bool idle = membership_.pipeline().idle();
  if (!std::exchange(departed_, true) && idle && !membership_.ending() && lastFinished_.at != Time{}) {
    const Setup& setup = membership_.setup();
    owesResults_ = lastFinished_.judge(clock_.now(), setup.peerTimeout, *setup.cancellations) != Delivery::Done;
  }
  if (membership_.formed() && idle) return membership_.leave();
  if (!idle) membership_.setup().cancellations->note();
  membership_.abandon(
      {Status::RemoteError, base::format("rank {} closed its communicator, or exited, with a collective "
                                         "unfinished. Likely cause: it is aborting; see its log",
                                         seat_.rank)});
}

void Member::close() {
  depart();
  const std::scoped_lock lock(mutex_);
  for (const auto& [handle, registered] : registered_) transport_.deregisterMemory(registered->inner);
  registered_.clear();
  transport_.release(this);
  closed_ = true;
  if (!membership_.formed()) return;
  const auto [allReduces, allGathers, reduceScatters] = finished_.byKind;
  base::info("collnet: rank {} of {} closed after {} all-reduces, {} all-gathers, {} reduce-scatters ({} bytes), on {}",
             seat_.rank, seat_.ranks, allReduces, allGathers, reduceScatters, finished_.bytes, membership_.mode());
}

bool Member::lingering() {
  const std::scoped_lock lock(mutex_);
  return departed_ && !membership_.over();
}

Delivery Member::delivery() {
  const std::scoped_lock lock(mutex_);
  if (owesResults_) drive();
  return checkDelivery();
}

Delivery Member::checkDelivery() {
  if (!owesResults_) return Delivery::Done;
  const Setup& setup = membership_.setup();
  const std::optional<Error>& ending = membership_.ending();
  // After an orderly end, the first rank has yet to tell the others.
  const bool settled = membership_.endedInOrder() ? membership_.over() : ending.has_value();
  const Delivery state =
      settled ? Delivery::Done : lastFinished_.judge(clock_.now(), setup.peerTimeout, *setup.cancellations);
  if (state != Delivery::Done) return state;
  owesResults_ = false;
  if (!membership_.endedInOrder() && !lastFinished_.abortedSince(*setup.cancellations)) {
    base::warn("collnet: rank {} has closed, but other ranks may lack their last results: {}", seat_.rank,
               ending ? ending->message : "not all have confirmed them within WEFT_PEER_TIMEOUT");
  }
  return state;
}

bool Member::hasUntendedCalls() {
  const std::scoped_lock lock(mutex_);
  return !departed_ && !membership_.pipeline().idle() && clock_.now() - tendedAt_ >= base::kDeliveryGrace;
}

bool Member::disposable() {
  const std::scoped_lock lock(mutex_);
  if (membership_.ending()) checkDelivery();
  return closed_ && membership_.over();
}

stats::Collectives Member::finished() {
  const std::scoped_lock lock(mutex_);
  return finished_;
}

void Member::measure(stats::CollNet& into) {
  const std::scoped_lock lock(mutex_);
  into.finished += finished_;
  if (closed_ || !membership_.formed()) return;
  stats::Group& group = into.groups.emplace_back();
  group.id = std::to_string(number_);
  group.rank = seat_.rank;
  group.ranks = seat_.ranks;
  group.reducers = membership_.mode();
  group.finished = finished_;
  if (membership_.ending()) return;
  const Time now = clock_.now();
  for (const Call& call : calls_) {
    const auto age = static_cast<stats::Nanoseconds>((now - call.startedAt).count());
    if (call.linked()) group.oldestCollective = std::max(group.oldestCollective, age);
  }
}

}  // namespace weft::coll
