#include "coll/groups.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include "base/text.h"
#include "stats/snapshot.h"

namespace weft::coll {
namespace {

Result<Handle> unwrap(const CollHandle& handle, size_t position) {
  const auto opening = base::Reader(std::span(handle).subspan(sizeof(Handle))).read<Opening>();
  if (!opening) {
    return failure(Status::InvalidArgument, base::format("handle {} was not made by Weft's CollNet listen; do all "
                                                         "ranks load the same plugin?",
                                                         position));
  }
  if (opening->version != kCollVersion) {
    return failure(Status::InvalidUsage, base::format("handle {} is of version {} of the CollNet protocol, and this "
                                                      "rank speaks version {}; install one release of Weft everywhere",
                                                      position, opening->version, kCollVersion));
  }
  Handle inner;
  std::copy_n(handle.begin(), inner.size(), inner.begin());
  return inner;
}

}  // namespace

CollHandle Invitation::handle() const {
  CollHandle handle{};
  base::Writer writer(handle);
  writer.raw(board_->handle().data(), sizeof(Handle));
  writer(Opening{});
  return handle;
}

Result<Invitation*> Groups::listen(Owner owner, size_t device, Transport& transport) {
  Result<std::unique_ptr<Switchboard>> board = Switchboard::open(transport);
  if (!board) return failure(std::move(board.error()));
  const std::scoped_lock lock(mutex_);
  Invitation& invitation = invitations_.emplace_back();
  invitation.owner_ = owner;
  invitation.device_ = device;
  invitation.board_ = std::move(*board);
  return &invitation;
}

void Groups::close(Invitation& invitation) {
  const std::scoped_lock lock(mutex_);
  invitations_.remove_if([&](const Invitation& candidate) { return &candidate == &invitation; });
}

void Groups::release(Owner owner) {
  const std::scoped_lock lock(mutex_);
  invitations_.remove_if([&](const Invitation& candidate) { return candidate.owner_ == owner; });
}

Result<Member*> Groups::join(Invitation& invitation, Setup setup, std::span<const CollHandle> handles, uint32_t rank) {
  const std::scoped_lock lock(mutex_);
  // After an error NCCL never closes the invitation, and the other ranks should not wait for it.
  std::unique_ptr<Switchboard> board = std::move(invitation.board_);
  if (!board) return failure(Status::InvalidUsage, "a listener serves only one connect");
  std::vector<Handle> inner;
  for (const CollHandle& handle : handles) {
    const Result<Handle> unwrapped = unwrap(handle, inner.size());
    if (!unwrapped) return failure(unwrapped.error());
    inner.push_back(*unwrapped);
  }
  const auto position = static_cast<size_t>(std::find(inner.begin(), inner.end(), board->handle()) - inner.begin());
  if (position == inner.size()) return failure(Status::InvalidArgument, "none of the handles is this listener's");
  const Seat seat{rank, static_cast<uint32_t>(handles.size())};
  return &members_.emplace_back(std::move(setup), std::move(board), std::move(inner), position, seat, ++joined_);
}

Activity Groups::progressInBackground() {
  const std::scoped_lock lock(mutex_);
  Activity overall = Activity::Idle;
  for (Member& member : members_) overall = std::max(overall, member.progressInBackground());
  disposeOfMembers();
  return overall;
}

void Groups::disposeOfMembers() {
  members_.remove_if([&](Member& member) {
    const bool disposable = member.disposable();
    if (disposable) past_ += member.finished();
    return disposable;
  });
}

void Groups::measure(stats::CollNet& into) {
  const std::scoped_lock lock(mutex_);
  into.finished += past_;
  for (Member& member : members_) member.measure(into);
}

Delivery Groups::delivery() {
  const std::scoped_lock lock(mutex_);
  Delivery overall = Delivery::Done;
  for (Member& member : members_) overall = std::max(overall, member.delivery());
  return overall;
}

bool Groups::hasUntendedRequests() {
  const std::scoped_lock lock(mutex_);
  return std::any_of(members_.begin(), members_.end(), std::mem_fn(&Member::hasUntendedCalls));
}

void Groups::prepareToExit() {
  const std::scoped_lock lock(mutex_);
  for (Member& member : members_) member.depart();
}

bool Groups::drained() {
  const std::scoped_lock lock(mutex_);
  disposeOfMembers();
  return std::none_of(members_.begin(), members_.end(), std::mem_fn(&Member::lingering));
}

bool Groups::inUse() {
  const std::scoped_lock lock(mutex_);
  return !members_.empty() || std::any_of(invitations_.begin(), invitations_.end(),
                                          [](const Invitation& invitation) { return invitation.board_ != nullptr; });
}

}  // namespace weft::coll
