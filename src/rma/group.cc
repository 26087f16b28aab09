// How a group forms, makes progress and ends.
#include "rma/group.h"

#include <mutex>
#include <new>
#include <utility>

#include "base/try.h"

namespace weft::rma {
namespace {

constexpr size_t kBufferBytesOfAMember = kMaxHeaderBytes + Sender::kBufferBytes;
// A failed receive may be reported only some time after it has ended.
constexpr uint64_t kRoundsBetweenHeaderChecks = 1024;

}  // namespace

Group::Member::Member(GroupState& group, uint32_t ofRank, const Connector::Comms& comms, const Extent& buffers)
    : rank(ofRank),
      sender(group, *comms.out, {buffers.data + kMaxHeaderBytes, Sender::kBufferBytes, buffers.registration}),
      receiver(group, *comms.in, {buffers.data, kMaxHeaderBytes, buffers.registration}, sender) {}

Group::Group(Setup setup, Listener& listener, Stagings& stagings) : setup_(std::move(setup)), stagings_(stagings) {
  connector_.emplace(setup_, listener);
}

Group::~Group() {
  for (Member& member : members_) {
    member.sender.close(closed_, hasFailed());
    member.receiver.close(closed_);
  }
  while (Operation* operation = operations_.front()) state_.operations.destroy(*operation);
  while (!state_.windows.empty()) remove(state_.windows.begin()->second);
  if (state_.stagingRegistration != nullptr) state_.transport.deregisterMemory(state_.stagingRegistration);
}

Status Group::connect(bool& done) {
  const std::scoped_lock lock(mutex_);
  done = !connector_;
  if (done) return Status::Ok;
  Result<std::optional<uint32_t>> missing = connector_->progress();
  if (missing && *missing && isOverdue()) {
    missing = weft::fail(Status::RemoteError,
                         "rank {} has not joined within WEFT_PEER_TIMEOUT ({:g} s). It is late, or has failed, or "
                         "cannot reach this host; see its log",
                         **missing, fabric::seconds(setup_.timeout));
  }
  if (missing && *missing) return Status::Ok;
  const Result<void> made = missing ? makeMembers() : failure(missing.error());
  connector_.reset();
  waitingSince_.reset();
  done = made.has_value();
  if (done) return Status::Ok;
  return base::report(made.error().status, "cannot connect for one-sided operations: {}", made.error().message);
}

Result<void> Group::makeMembers() {
  headerBuffers_ =
      WEFT_TRY(p2p::RegisteredBuffer::make(state_.transport, setup_.handles.size() * kBufferBytesOfAMember));
  for (Connector::Comms& comms : connector_->comms()) {
    const auto rank = static_cast<uint32_t>(members_.size());
    members_.emplace_back(state_, rank, comms, headerBuffers_->at(rank * kBufferBytesOfAMember, kBufferBytesOfAMember));
    comms = {};
  }
  return {};
}

bool Group::isOverdue() {
  const Time now = setup_.clock->now();
  if (!waitingSince_) waitingSince_ = now;
  return setup_.timeout != Time{} && now - *waitingSince_ >= setup_.timeout;
}

void Group::progress() {
  const std::scoped_lock lock(mutex_);
  drive(true);
}

Activity Group::progressInBackground() {
  if (pollTracker_.callersArePolling(mutex_)) return Activity::CallersArePolling;
  const std::scoped_lock lock(mutex_);
  const uint64_t steps = state_.steps;
  drive(false);
  return state_.steps != steps ? Activity::Moved : Activity::Idle;
}

// The background thread polls the transport itself.
void Group::drive(bool polls) try {
  ++round_;
  if (polls) {
    pollTracker_.notePoll();
    state_.transport.progressInTurn();
  }
  driveMembers();
  if (!state_.stagingIsDue) return;
  const Result<bool> isDue = state_.staging->progress();
  state_.stagingIsDue = isDue.value_or(false);
  if (!isDue) failAll(isDue.error());
} catch (const std::bad_alloc&) {
  onOutOfMemory();
}

// A message may have been lost, and whoever waits for it must not wait for ever.
void Group::onOutOfMemory() {
  hasFailed_ = true;
  for (Member& member : members_) {
    if (member.fault) continue;
    member.fault = outOfMemory_;
    member.sender.close(outOfMemory_, true);
    member.receiver.close(outOfMemory_);
  }
  if (outOfMemory_->markLogged()) base::warnPlainly("one-sided operations have failed: out of memory");
}

void Group::driveMembers() {
  if (members_.empty()) return;
  const uint64_t ended = state_.transport.passiveReceivesEnded();
  if (std::exchange(receivesEnded_, ended) != ended || round_ % kRoundsBetweenHeaderChecks == 0) {
    // Not all ranks begin with rank 0, which would get all the slots and all the traffic first.
    for (size_t step = 1; step <= members_.size(); ++step)
      drive(members_[(setup_.rank + step) % members_.size()], true);
    return;
  }
  base::List<Member> due;
  while (Member* member = busy_.front()) due.pushBack(*member);
  while (Member* member = due.front()) drive(*member, false);
}

void Group::drive(Member& member, bool checksForHeaders) {
  member.unlink();
  if (member.fault) return;
  Result<void> outcome = member.receiver.progress(checksForHeaders);
  if (outcome) outcome = member.sender.progress();
  if (!outcome) return fail(member, outcome.error());
  if (member.sender.isBusy() || member.receiver.isBusy()) busy_.pushBack(member);
}

// Under host RMA no error reaches the application, so the first is logged at once.
void Group::fail(Member& member, const Error& error) {
  if (member.fault) return;
  member.fault = base::makeFault(error.status, "one-sided operations with rank {} of {} have failed: {}", member.rank,
                                 members_.size(), error.message);
  const bool isFirst = !hasFailed_.exchange(true);
  member.sender.close(member.fault, true);
  member.receiver.close(member.fault);
  if (isFirst) static_cast<void>(member.fault->report());
}

void Group::failAll(const Error& error) {
  for (Member& member : members_) fail(member, error);
}

Context& Group::openContext() {
  const std::scoped_lock lock(mutex_);
  return contexts_.emplace_back(*this);
}

bool Group::tryClose(Context& context) {
  const std::scoped_lock lock(mutex_);
  const auto isOfIt = [&](const Operation& operation) { return operation.context == &context; };
  if (!finishOrFail("their context was destroyed", [&](const Member& member) { return member.hasOperation(isOfIt); })) {
    return false;
  }
  for (Operation* next = operations_.front(); next != nullptr;) {
    Operation& operation = *std::exchange(next, operations_.after(*next));
    if (isOfIt(operation)) state_.operations.destroy(operation);
  }
  contexts_.remove_if([&](const Context& candidate) { return &candidate == &context; });
  return true;
}

bool Group::tryLeave() {
  const std::scoped_lock lock(mutex_);
  return finishOrFail("the communicator was closed", [](const Member& member) {
    return member.hasOperation([](const Operation& /*any*/) { return true; });
  });
}

void Group::measure(stats::OneSided& into) {
  const std::scoped_lock lock(mutex_);
  into += state_.counters;
}

}  // namespace weft::rma
