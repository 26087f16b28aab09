#include "plugin/one_sided.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "base/try.h"

namespace weft::plugin {
namespace {

void pauseBetweenTries() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

template <class Step>
Status repeatUntilDone(Step step) {
  for (bool done = false;; pauseBetweenTries()) {
    WEFT_TRY(step(done));
    if (done) return Status::Ok;
  }
}

}  // namespace

std::optional<std::string> whyNoOneSided(std::optional<bool> setting, std::optional<int> ncclRelease,
                                         gpu::Driver* driver) {
  if (setting == false) return "WEFT_ONE_SIDED is off";
  if (const Result<void> usable = driver != nullptr ? driver->checkCopyEngine() : Result<void>(); !usable) {
    return usable.error().message;
  }
  // Later releases then turn symmetric memory on across hosts, for every job that registers a window.
  if (!setting && (!ncclRelease || *ncclRelease >= 22900)) {
    return "by default they are only for NCCL 2.28; later, they can slow jobs that register windows. Set "
           "WEFT_ONE_SIDED=on to have them";
  }
  return std::nullopt;
}

OneSided::~OneSided() {
  closeListenersIf([](const GroupListener& /*any*/) { return true; });
}

Status OneSided::listen(Owner owner, rma::Setup setup, Handle& handle, GroupListener*& listener) {
  std::list<GroupListener> made(1);
  made.front().owner = owner;
  made.front().setup = std::move(setup);
  made.front().setup.clock = &clock_;
  WEFT_TRY(made.front().setup.transport->listen(this, handle, made.front().listener));
  listener = &made.front();
  const std::scoped_lock lock(mutex_);
  listeners_.splice(listeners_.end(), made);
  return Status::Ok;
}

template <class Predicate>
void OneSided::closeListenersIf(Predicate matches) {
  const std::scoped_lock lock(mutex_);
  listeners_.remove_if([&](const GroupListener& candidate) {
    if (matches(candidate)) candidate.listener->close();
    return matches(candidate);
  });
}

void OneSided::close(GroupListener& listener) {
  closeListenersIf([&](const GroupListener& candidate) { return &candidate == &listener; });
}

void OneSided::release(Owner owner) {
  closeListenersIf([&](const GroupListener& candidate) { return candidate.owner == owner; });
}

Status OneSided::connect(GroupListener& listener, std::vector<Handle> handles, uint32_t rank, rma::Group*& group) {
  rma::Setup setup = listener.setup;
  setup.handles = std::move(handles);
  setup.rank = rank;
  auto forming = std::make_unique<rma::Group>(std::move(setup), *listener.listener, stagings_);
  WEFT_TRY(repeatUntilDone([&](bool& done) { return forming->connect(done); }));
  const std::scoped_lock lock(mutex_);
  group = groups_.emplace_back(std::move(forming)).get();
  return Status::Ok;
}

Status OneSided::registerWindow(rma::Group& group, const Memory& memory, bool holdsSignals, bool signalsAreNeverReset,
                                rma::Window*& window) {
  // NCCL does not wait for its cudaMemset, which would wipe out a signal that came first.
  if (holdsSignals && memory.kind == MemoryKind::Gpu && driver_ != nullptr)
    driver_->awaitDefaultStream(group.timeout());
  window = nullptr;
  return repeatUntilDone([&](bool& done) { return group.registerWindow(memory, signalsAreNeverReset, window, done); });
}

void OneSided::deregister(rma::Group& group, rma::Window& window) {
  while (!group.tryDeregister(window)) pauseBetweenTries();
}

void OneSided::close(rma::Context& context) {
  rma::Group& group = context.group;
  while (!group.tryClose(context)) pauseBetweenTries();
}

// The group is destroyed outside the lock, since closing its comms may wait for a NIC.
void OneSided::close(rma::Group& group) {
  while (!group.tryLeave()) pauseBetweenTries();
  std::list<std::unique_ptr<rma::Group>> closing;
  const std::scoped_lock lock(mutex_);
  group.measure(former_);
  closing.splice(closing.end(), groups_, std::ranges::find(groups_, &group, &std::unique_ptr<rma::Group>::get));
}

Activity OneSided::progressInBackground() {
  const std::scoped_lock lock(mutex_);
  Activity overall = Activity::Idle;
  for (const auto& group : groups_) overall = std::max(overall, group->progressInBackground());
  return overall;
}

void OneSided::measure(stats::OneSided& into) {
  const std::scoped_lock lock(mutex_);
  into = former_;
  for (const auto& group : groups_) group->measure(into);
}

}  // namespace weft::plugin
