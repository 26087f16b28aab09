#include "coll/rank/groups.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include "base/try.h"

namespace weft::coll {
namespace {

Result<Handle> transportHandleOf(const CollHandle& handle, size_t position) {
  const auto preamble = base::Reader(std::span(handle).subspan(sizeof(Handle))).read<Preamble>();
  if (!preamble) {
    return fail(Status::InvalidArgument,
                "handle {} was not made by Weft's CollNet listen; do all ranks load the same plugin?", position);
  }
  if (preamble->version != kCollVersion) {
    return fail(Status::InvalidUsage,
                "handle {} is of version {} of the CollNet protocol, and this rank speaks version {}; install one "
                "release of Weft everywhere",
                position, preamble->version, kCollVersion);
  }
  Handle inner;
  std::copy_n(handle.begin(), inner.size(), inner.begin());
  return inner;
}

}  // namespace

CollHandle CollListener::handle() const {
  CollHandle handle{};
  base::Writer writer(handle);
  writer.raw(connector_->handle().data(), sizeof(Handle));
  writer(Preamble{});
  return handle;
}

Result<CollListener*> Groups::listen(Owner owner, size_t device, Transport& transport) {
  std::unique_ptr<Connector> connector = WEFT_TRY(Connector::open(transport));
  const std::scoped_lock lock(mutex_);
  CollListener& listener = listeners_.emplace_back();
  listener.owner_ = owner;
  listener.device_ = device;
  listener.connector_ = std::move(connector);
  return &listener;
}

void Groups::close(CollListener& listener) {
  const std::scoped_lock lock(mutex_);
  listeners_.remove_if([&](const CollListener& candidate) { return &candidate == &listener; });
}

void Groups::release(Owner owner) {
  const std::scoped_lock lock(mutex_);
  listeners_.remove_if([&](const CollListener& candidate) { return candidate.owner_ == owner; });
}

Result<CollCommImpl*> Groups::join(CollListener& listener, Setup setup, std::span<const CollHandle> handles,
                                   uint32_t rank) {
  const std::scoped_lock lock(mutex_);
  // Taken first, so that any error closes it: NCCL does not, and the other ranks would wait for it.
  std::unique_ptr<Connector> connector = std::move(listener.connector_);
  if (!connector) return failure(Status::InvalidUsage, "a listener serves only one connect");
  for (const CollHandle& handle : handles)
    setup.handles.push_back(WEFT_TRY(transportHandleOf(handle, setup.handles.size())));
  const std::optional<size_t> own = setup.indexOf(connector->handle());
  if (!own) return failure(Status::InvalidArgument, "none of the handles is this listener's");
  setup.ownHandle = *own;
  setup.self = {rank, static_cast<uint32_t>(handles.size())};
  return &comms_.emplace_back(std::move(setup), std::move(connector));
}

Activity Groups::progressInBackground() {
  const std::scoped_lock lock(mutex_);
  Activity overall = Activity::Idle;
  for (CollCommImpl& comm : comms_) overall = std::max(overall, comm.progressInBackground());
  removeFinishedComms();
  return overall;
}

void Groups::removeFinishedComms() {
  comms_.remove_if([&](CollCommImpl& comm) {
    const bool done = comm.canBeDestroyed();
    if (done) comm.measure(former_);
    return done;
  });
}

void Groups::measure(stats::CollNet& into) {
  const std::scoped_lock lock(mutex_);
  into.finished += former_.finished;
  for (CollCommImpl& comm : comms_) comm.measure(into);
}

Delivery Groups::delivery() {
  const std::scoped_lock lock(mutex_);
  Delivery overall = Delivery::Done;
  for (CollCommImpl& comm : comms_) overall = std::max(overall, comm.delivery());
  return overall;
}

void Groups::warnOfUndelivered() {
  const std::scoped_lock lock(mutex_);
  for (CollCommImpl& comm : comms_) comm.warnOfUndelivered();
}

bool Groups::hasUntendedRequests() {
  const std::scoped_lock lock(mutex_);
  return std::any_of(comms_.begin(), comms_.end(), std::mem_fn(&CollCommImpl::hasUntendedCalls));
}

void Groups::prepareToExit() {
  const std::scoped_lock lock(mutex_);
  for (CollCommImpl& comm : comms_) comm.leave();
}

bool Groups::drained() {
  const std::scoped_lock lock(mutex_);
  removeFinishedComms();
  return std::none_of(comms_.begin(), comms_.end(), std::mem_fn(&CollCommImpl::isStillNeeded));
}

bool Groups::inUse() {
  const std::scoped_lock lock(mutex_);
  return !comms_.empty() || std::any_of(listeners_.begin(), listeners_.end(),
                                        [](const CollListener& listener) { return listener.connector_ != nullptr; });
}

}  // namespace weft::coll
