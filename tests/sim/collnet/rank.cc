#include "sim/collnet/rank.h"

#include <algorithm>
#include <utility>

namespace weft::sim {
namespace {

constexpr Time kLingerAtExit = 800ms;

}  // namespace

Rank::Rank(World& world, Host& host, const GroupPlan& plan)
    : world_(world), host_(host), group_(plan), plan_(plan.ranks[host.index()]) {
  invitation_ = host.call([&] { return groups_->listen(nullptr, 0, host.transport()).value(); });
  handle_ = invitation_->handle();
}

void Rank::begin(coll::Setup setup, std::vector<coll::CollHandle> handles, std::function<void(bool)> onError) {
  join_ = [this, setup = std::move(setup), handles = std::move(handles)] {
    return groups_->join(*invitation_, setup, handles, plan_.rank).value();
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
  if (over()) return;
  const bool moved = host_.running() && host_.call([&] { return step(); });
  steps_ += moved ? 1 : 0;
  wait_ = moved ? world_.random().spread(1us, 100us) : std::min<Time>(2 * wait_, 4ms);
  const bool pauses = formed_ && moved && world_.random().chance(group_.scenario.hazards.callerPause);
  world_.after(pauses ? world_.random().spread(1ms, 5s) : wait_, [this] { tick(); });
}

bool Rank::step() {
  if (member_ == nullptr) member_ = join_();
  if (!formed_) return !succeeded(member_->form(formed_)) || formed_;
  if (plan_.abortsAt == memories_.size() || finished_ == group_.calls.size()) {
    spoiled_ = spoiled_ || finished_ < group_.calls.size();
    leave();
    return true;
  }
  return startNext() || testOne();
}

bool Rank::startNext() {
  const size_t number = memories_.size();
  if (number == group_.calls.size() || open_.size() >= plan_.inFlight || world_.now() < nextStart_) return false;
  nextStart_ = world_.now() + world_.random().upTo(plan_.pace);
  world_.record("h{} starts call {}", host_.index(), number);
  const auto ranks = static_cast<uint32_t>(group_.ranks.size());
  CallMemory& memory = memories_.emplace_back(world_, group_.calls[number], number, plan_.rank, ranks);
  Open& open = open_.emplace_back(Open{&memory});
  if (plan_.registers && !succeeded(member_->registerMemory(memory.all(), open.registration))) return true;

  Collective collective = group_.calls[number].collective;
  if (plan_.differsAt == number) {
    collective.reduction = Reduction::Max;
    spoiled_ = true;
  }
  const std::vector<Extent> input = memory.input(open.registration);
  const std::vector<Extent> output = memory.output(open.registration);
  succeeded(member_->start(collective, input, output, open.request));
  return true;
}

bool Rank::testOne() {
  if (open_.empty()) return false;
  const size_t index = world_.random().chance(0.7) ? 0 : world_.random().below(open_.size());
  const Open open = open_[index];
  bool done = false;
  if (!succeeded(open.request->test(done, nullptr))) return true;
  if (!done) return false;
  world_.record("h{} has finished {} calls", host_.index(), ++finished_);
  open.memory->checkResult();
  open_.erase(open_.begin() + static_cast<ptrdiff_t>(index));
  release(open);
  return true;
}

bool Rank::succeeded(Status status) {
  if (status == Status::Ok) return true;
  if (world_.check(!host_.warnings().empty(), "h{} got an error without a warning", host_.index())) onError_(formed_);
  leave();
  return false;
}

void Rank::release(const Open& open) {
  if (open.registration != nullptr) member_->deregisterMemory(open.registration);
  open.memory->retire();
}

// In NCCL's order: deregister, free, close.
void Rank::leave() {
  world_.record("h{} leaves with {} calls open", host_.index(), open_.size());
  left_ = true;
  if (!plan_.registers && member_ != nullptr) std::exchange(member_, nullptr)->close();
  for (const Open& open : std::exchange(open_, {})) release(open);
  if (member_ != nullptr) std::exchange(member_, nullptr)->close();
  groups_->close(*invitation_);
  if (plan_.exits) world_.after(0s, [this] { exit(0s); });
}

void Rank::exit(Time lingered) {
  if (!host_.alive()) return;
  if (host_.running()) {
    const bool drained = host_.call([&] { return groups_->drained() && host_.transport().drained(); });
    if (drained || lingered >= kLingerAtExit) {
      spoiled_ = spoiled_ || !drained;
      return host_.kill();
    }
  }
  world_.after(2ms, [this, lingered] { exit(lingered + 2ms); });
}

bool Rank::atRest() {
  return !host_.alive() ||
         host_.call([&] { return groups_->drained() && !groups_->inUse() && !host_.transport().inUse(); });
}

void Rank::tearDown() {
  host_.call([&] {
    if (!left_) leave();
    groups_.reset();
  });
  for (CallMemory& memory : memories_) memory.checkUntouched();
}

}  // namespace weft::sim
