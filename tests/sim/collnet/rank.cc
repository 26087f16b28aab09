#include "sim/collnet/rank.h"

#include <algorithm>
#include <utility>

namespace weft::sim {
namespace {

constexpr Time kExitTimeout = 800ms;

}  // namespace

Rank::Rank(World& world, Host& host, const GroupPlan& plan)
    : world_(world), host_(host), group_(plan), plan_(plan.ranks[host.index()]) {
  listener_ = host.call([&] { return groups_->listen(nullptr, 0, host.transport()).value(); });
  handle_ = listener_->handle();
}

void Rank::begin(coll::Setup setup, std::vector<coll::CollHandle> handles, ErrorHandler onError) {
  join_ = [this, setup = std::move(setup), handles = std::move(handles)] {
    return groups_->join(*listener_, setup, handles, plan_.rank).value();
  };
  onError_ = std::move(onError);
  world_.after(plan_.start, [this] { tick(); });
  progressInBackground();
}

void Rank::progressInBackground() {
  if (!host_.alive()) return;
  const bool moved = host_.running() && host_.call([&] { return groups_->progressInBackground(); }) == Activity::Moved;
  world_.after(moved ? world_.random().spread(10us, 1ms) : 10ms - world_.random().upTo(2ms),
               [this] { progressInBackground(); });
}

void Rank::tick() {
  if (done()) return;
  const bool moved = host_.running() && host_.call([&] { return step(); });
  steps_ += moved ? 1 : 0;
  wait_ = moved ? world_.random().spread(1us, 100us) : std::min<Time>(2 * wait_, 4ms);
  const bool pauses = formed_ && moved && world_.random().chance(group_.scenario.hazards.callerPause);
  world_.after(pauses ? world_.random().spread(1ms, 5s) : wait_, [this] { tick(); });
}

bool Rank::step() {
  warningsBeforeStep_ = host_.warnings().size();
  if (comm_ == nullptr) comm_ = join_();
  if (!formed_) return !succeeded(comm_->form(formed_), RankError::From::Connect) || formed_;
  if (plan_.abortsAt == memories_.size() || finished_ == group_.calls.size()) {
    conduct_.aborted = !open_.empty();
    if (open_.empty()) conduct_.leftAfter = finished_;
    leave();
    return true;
  }
  return startNext() || testOne();
}

bool Rank::startNext() {
  const size_t number = memories_.size();
  if (number == group_.calls.size() || open_.size() >= plan_.inFlight || world_.now() < nextStart_) return false;
  if (world_.now() < group_.calls[number].notBefore) return false;
  nextStart_ = world_.now() + world_.random().upTo(plan_.pace);
  world_.record("h{} starts call {}", host_.index(), number);
  CallMemory& memory = memories_.emplace_back(world_, host_, group_, number);
  OpenCall& call = open_.emplace_back(OpenCall{number});
  const std::array<Memory, 3> regions = memory.regions();
  for (size_t i = plan_.registers ? CallMemory::OnHost : CallMemory::GpuInput; i < regions.size(); ++i) {
    if (regions[i].bytes == 0) continue;
    if (!succeeded(comm_->registerMemory(regions[i], call.registrations[i]), RankError::From::Registration))
      return true;
  }
  if (regions[CallMemory::GpuInput].bytes > 0) conduct_.gaveGpuInput = true;

  Collective collective = group_.calls[number].collective;
  if (plan_.differsAt == number) {
    collective.reduction = Reduction::Max;
    conduct_.madeDifferentCall = true;
  }
  const std::vector<Extent> input = memory.input(call.registrations);
  const std::vector<Extent> output = memory.output(call.registrations);
  succeeded(comm_->start(collective, input, output, call.request), RankError::From::Collective);
  return true;
}

bool Rank::testOne() {
  using From = RankError::From;
  if (open_.empty()) return false;
  const size_t index = world_.random().chance(0.7) ? 0 : world_.random().below(open_.size());
  OpenCall& call = open_[index];
  bool done = false;
  if (!succeeded(call.request->test(done, nullptr), call.flushing ? From::Flush : From::Collective)) return true;
  if (!done) return false;
  for (const RankPlan& rank : group_.ranks) {
    world_.check(call.number < rank.differsAt.value_or(SIZE_MAX), "call {} finished though the calls differ",
                 call.number);
  }
  Registration* const gpuOutput = call.registrations[CallMemory::GpuOutput];
  if (gpuOutput != nullptr && !std::exchange(call.flushing, true)) {
    if (!succeeded(comm_->flush(gpuOutput, call.request), From::Flush) || call.request != nullptr) return true;
  }
  world_.record("h{} has finished {} calls", host_.index(), ++finished_);
  finishedOnGpu_ += gpuOutput != nullptr ? 1 : 0;
  memories_[call.number].checkResult();
  release(call);
  open_.erase(open_.begin() + static_cast<ptrdiff_t>(index));
  return true;
}

bool Rank::succeeded(Status status, RankError::From from) {
  if (status == Status::Ok) return true;
  const bool isLocal = from == RankError::From::Registration || from == RankError::From::Flush;
  // A flush may fail, and warn, in the background.
  const size_t earlier = from == RankError::From::Flush ? 0 : warningsBeforeStep_;
  if (world_.check(host_.warnings().size() > earlier, "h{} got an error without a warning", host_.index())) {
    onError_({from, status, host_.warnings().back(), isLocal ? 0 : firstFailedCall()});
  }
  conduct_.aborted = isLocal;
  conduct_.failedToConnect = from == RankError::From::Connect;
  leave();
  return false;
}

// After the group has ended, a call that finished before the end still tests as done.
size_t Rank::firstFailedCall() {
  for (const OpenCall& call : open_) {
    bool done = call.flushing;
    if (!done && (call.request == nullptr || call.request->test(done, nullptr) != Status::Ok)) return call.number;
    world_.check(done, "call {} is still pending after its group has ended", call.number);
  }
  return memories_.size();
}

void Rank::release(const OpenCall& call) {
  for (Registration* registration : call.registrations) {
    if (registration != nullptr && comm_ != nullptr) comm_->deregisterMemory(registration);
  }
  memories_[call.number].retire();
}

// In NCCL's order: deregister, free, close.
void Rank::leave() {
  world_.record("h{} leaves with {} calls open", host_.index(), open_.size());
  left_ = true;
  if (!plan_.registers && comm_ != nullptr) std::exchange(comm_, nullptr)->close();
  for (const OpenCall& call : std::exchange(open_, {})) release(call);
  if (comm_ != nullptr) std::exchange(comm_, nullptr)->close();
  groups_->close(*listener_);
  if (plan_.exits) world_.after(0s, [this] { exit(0s); });
}

void Rank::exit(Time waited) {
  if (!host_.alive()) return;
  if (host_.running()) {
    const bool drained = host_.call([&] { return groups_->drained() && host_.transport().drained(); });
    if (drained || waited >= kExitTimeout) {
      conduct_.exited = true;
      conduct_.exitedUndrained = !drained;
      return host_.kill();
    }
  }
  world_.after(2ms, [this, waited] { exit(waited + 2ms); });
}

std::string Rank::reducers() {
  stats::CollNet counts;
  host_.call([&] { groups_->measure(counts); });
  return counts.groups.empty() ? "" : counts.groups.front().reducers;
}

bool Rank::holdsNothing() {
  return !host_.alive() ||
         host_.call([&] { return groups_->drained() && !groups_->inUse() && !host_.transport().inUse(); });
}

void Rank::tearDown() {
  host_.call([&] {
    if (!left_) leave();
    groups_.reset();
  });
  for (CallMemory& memory : memories_) memory.checkUntouched();
  host_.arena().checkUntouched();
}

}  // namespace weft::sim
