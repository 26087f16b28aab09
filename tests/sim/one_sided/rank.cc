#include "sim/one_sided/rank.h"

#include <algorithm>
#include <set>

namespace weft::sim::one_sided {

Rank::Rank(World& world, Host& host, const Plan& plan, Windows& windows)
    : world_(world),
      host_(host),
      rank_(static_cast<uint32_t>(host.index())),
      job_(plan),
      plan_(plan.ranks[rank_]),
      windows_(windows),
      engine_(world, host, plan_, [this] { windows_.watch(rank_); }),
      memberships_(plan.groups),
      isDeregistered_(plan.windows.size()) {
  for (Membership& membership : memberships_) {
    membership.windows.resize(plan.windows.size());
    const Status status =
        host.call([&] { return host.transport().listen(this, membership.handle, membership.listener); });
    world_.check(status == Status::Ok, "h{} cannot listen", rank_);
  }
}

void Rank::begin(const std::deque<Rank>& ranks, fabric::Clock& clock, ErrorHandler onError) {
  for (size_t group = 0; group < memberships_.size(); ++group) {
    rma::Setup& setup = memberships_[group].setup;
    setup = {&host_.transport(), &clock, job_.timeout, job_.scenario.traits.takesGpuMemory, false, {}, rank_};
    for (const Rank& rank : ranks) setup.handles.push_back(rank.handle(group));
  }
  onError_ = std::move(onError);
  world_.after(plan_.start, [this] { tick(); });
  progressInBackground();
}

void Rank::abortAfter(Time delay) {
  if (!abortsAt_) abortsAt_ = world_.now() + delay;
}

void Rank::onError() {
  world_.record("h{} sees an error", rank_);
  hadError_ = true;
  onError_(*this);
  abortAfter(plan_.abortsAfter);
}

void Rank::progressInBackground() {
  if (done()) return;
  bool moved = false;
  for (Membership& membership : std::span(memberships_).first(host_.running() ? connected_ : 0)) {
    call([&] {
      moved = membership.group->progressInBackground() == Activity::Moved || moved;
      return Status::Ok;
    });
  }
  world_.after(moved ? world_.random().spread(10us, 1ms) : 10ms - world_.random().upTo(2ms),
               [this] { progressInBackground(); });
}

void Rank::tick() {
  if (done()) return;
  bool moved = false;
  if (host_.running()) {
    if (plan_.abortsAt == callsMade_ && registered_ > 0) abortAfter(0s);
    if (abortsAt_ && world_.now() >= *abortsAt_ && !std::exchange(conduct_.aborts, true))
      world_.record("h{} aborts with {} requests open", rank_, open_.size());
    moved = !conduct_.aborts && stepProxy();
    moved = stepApplication() || moved;
    if (world_.random().chance(0.05)) lookAtSlots();
  }
  steps_ += moved ? 1 : 0;
  wait_ = moved ? world_.random().spread(1us, 100us) : std::min<Time>(wait_ + wait_ / 4, 4ms);
  const bool pauses = moved && world_.random().chance(job_.scenario.hazards.callerPause);
  world_.after(pauses ? world_.random().spread(1ms, 5s) : wait_, [this] { tick(); });
}

// Null until a window on the GPU has been registered.
rma::Staging* Rank::staging() {
  if (engine_.pinnedMemory().empty()) return nullptr;
  return stagings_.of(host_.gpus().addressOf(host_.arena().all().data, 0)).value();
}

void Rank::lookAtSlots() {
  using enum rma::Staging::Direction;
  rma::Staging* const slots = staging();
  if (slots == nullptr || ranOutOfSlots_) return;
  const auto direction = world_.random().oneOf({In, Out});
  const rma::Staging::Slot slot = slots->take(direction, job_.bodyBytes);
  ranOutOfSlots_ = slot.empty();
  if (!slot.empty()) slots->give(direction, slot);
}

std::string Rank::describe() const {
  return base::format("h{}{} has {} groups, {} registrations, {} of {} calls made and {} open", rank_,
                      conduct_.aborts ? ", which aborts," : "", connected_, registered_, callsMade_,
                      windows_.callsOf(rank_).size(), open_.size());
}

void Rank::tearDown() {
  using enum rma::Staging::Direction;
  closeAll();
  world_.check(engine_.isIdle(), "h{} left work in its copy engine", rank_);
  host_.arena().checkUntouched();
  rma::Staging* const slots = staging();
  if (slots == nullptr || engine_.error()) return;
  std::set<const std::byte*> taken;
  size_t bytes = rma::SignalAdder::kPinnedBytes;
  for (const auto direction : {In, Out}) {
    for (const size_t size : {size_t{1}, job_.bodyBytes}) {
      for (auto slot = slots->take(direction, size); !slot.empty(); slot = slots->take(direction, size)) {
        world_.check(taken.insert(slot.data()).second, "h{} gave a slot back twice", rank_);
        bytes += slot.size();
      }
    }
  }
  world_.check(bytes == engine_.pinnedMemory().size(), "h{} leaked a slot", rank_);
}

}  // namespace weft::sim::one_sided
