// How a group's ranks register a window together, and how each deregisters it alone.
#include <mutex>
#include <new>
#include <utility>

#include "base/try.h"
#include "rma/group.h"

namespace weft::rma {

Status Group::registerWindow(const Memory& memory, bool signalsAreNeverReset, Window*& window, bool& done) try {
  return tryRegister(memory, signalsAreNeverReset, window, done);
} catch (const std::bad_alloc&) {
  // The other ranks may wait for the window or use it already, and the caller will free its memory.
  const std::scoped_lock lock(mutex_);
  onOutOfMemory();
  if (window != nullptr) remove(*std::exchange(window, nullptr));
  windowError_.reset();
  return outOfMemory_->error().status;
}

Status Group::tryRegister(const Memory& memory, bool signalsAreNeverReset, Window*& window, bool& done) {
  done = false;
  // The first window on a GPU takes long to prepare for, and operations on other windows go on meanwhile.
  const bool needsStaging = window == nullptr && memory.kind == MemoryKind::Gpu && memory.bytes > 0;
  const Result<Staging*> staging = needsStaging ? stagings_.of(memory.data) : nullptr;
  const std::scoped_lock lock(mutex_);
  if (window == nullptr) {
    window = &state_.windows[state_.nextWindow];
    window->group = this;
    window->id = state_.nextWindow++;
    window->signalsAreNeverReset = signalsAreNeverReset;
    announce(*window, memory, staging);
  }
  drive(true);
  const Result<bool> complete = gatherAnnouncements(*window);
  if (complete && !*complete) return Status::Ok;
  waitingSince_.reset();
  const std::optional<Error> error = complete ? windowError_ : windowError_.value_or(complete.error());
  windowError_.reset();
  done = !error;
  if (done) return Status::Ok;
  // Another rank may have had its answer, and begun to use the window.
  for (Member& member : members_) {
    if (uses(member, *window)) fail(member, *error);
  }
  remove(*std::exchange(window, nullptr));
  return base::report(error->status, "cannot register a window of {} bytes: {}", memory.bytes, error->message);
}

// A failure is announced too, so that the other ranks need not wait for the timeout.
void Group::announce(Window& window, const Memory& memory, const Result<Staging*>& staging) {
  if (const Result<void> attached = staging ? attach(window, memory, *staging) : failure(staging.error()); !attached) {
    windowError_ = attached.error();
  }
  using enum Entry::Kind;
  const Entry::Kind kind = windowError_ ? FailedWindow : window.isStaged() ? StagedWindow : DirectWindow;
  for (Member& member : members_) {
    if (member.fault) continue;
    Operation& announcement = state_.operations.make(Operation::Kind::Announcement, nullptr);
    announcement.lastEntry = {kind, window.id, 0, memory.bytes};
    enqueue(member, announcement);
  }
}

// The window stays empty if this fails.
Result<void> Group::attach(Window& window, const Memory& memory, Staging* staging) {
  if (memory.bytes == 0) return {};
  Transport& transport = state_.transport;
  if (staging == nullptr) {
    const Status status = transport.registerMemory(memory, window.registration);
    if (status != Status::Ok) return loggedFailure(status);
    window.memory = memory;
    return {};
  }
  if (state_.staging != nullptr && state_.staging != staging) {
    return failure(Status::InvalidUsage, "it is on another GPU than this rank's earlier windows");
  }
  state_.staging = staging;
  const bool isDirect = (memory.dmaBuf ? setup_.takesDmaBufs : setup_.takesGpuPointers) &&
                        transport.registerMemory(memory, window.registration) == Status::Ok;
  if (!isDirect && state_.stagingRegistration == nullptr) {
    const std::span<std::byte> pinned = staging->engine().pinnedMemory();
    const Status status = transport.registerMemory({pinned.data(), pinned.size()}, state_.stagingRegistration);
    if (status != Status::Ok) return loggedFailure(status);
  }
  window.memory = memory;
  return {};
}

// False until every rank has announced the window, or failed. Our own announcements must be sent too, since the caller
// may close next.
Result<bool> Group::gatherAnnouncements(Window& window) {
  const bool isLate = isOverdue();
  for (Member& member : members_) {
    if (member.fault || member.receiver.announcement() != nullptr) continue;
    if (!isLate && !member.receiver.hasLeft()) return false;
    fail(member, {Status::RemoteError,
                  member.receiver.hasLeft()
                      ? "it has closed its communicator"
                      : base::format("it has not registered its part of a window within WEFT_PEER_TIMEOUT ({:g} s)",
                                     fabric::seconds(setup_.timeout))});
  }
  const auto isAnnouncing = [](const Member& member) {
    return member.sender.hasOperation([](const Operation& any) { return any.kind == Operation::Kind::Announcement; });
  };
  if (!isLate && std::ranges::any_of(members_, isAnnouncing)) return false;
  std::optional<Error> error;
  for (Member& member : members_) {
    if (const Entry* entry = member.receiver.announcement()) {
      if (entry->window != window.id) fail(member, brokenProtocol().value());
      if (entry->kind == Entry::Kind::FailedWindow && !error) {
        error = {Status::RemoteError, base::format("rank {} has failed to; see its log", member.rank)};
      }
      window.remotes.push_back({entry->amount, entry->kind == Entry::Kind::StagedWindow});
      member.receiver.dropAnnouncement();
    } else if (!error) {
      error = member.fault->error();
    }
  }
  if (error) return failure(*error);
  return true;
}

bool Group::uses(const Member& member, const Window& window) {
  return member.receiver.uses(window) ||
         member.hasOperation([&](const Operation& operation) { return operation.rest.window == &window; });
}

bool Group::tryDeregister(Window& window) {
  const std::scoped_lock lock(mutex_);
  if (!finishOrFail("a window was deregistered", [&](const Member& member) { return uses(member, window); })) {
    return false;
  }
  remove(window);
  return true;
}

void Group::remove(Window& window) {
  for (Member& member : members_) {
    member.sender.forget(window);
    member.receiver.forget(window);
  }
  if (window.isOnGpu()) state_.staging->release({window.memory.data, window.memory.bytes});
  if (window.registration != nullptr) state_.transport.deregisterMemory(window.registration);
  state_.windows.erase(window.id);
}

}  // namespace weft::rma
