// One rank's end of a group of ranks that can put to, get from and signal each other's windows.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>

#include "base/delivery.h"
#include "base/poll_tracker.h"
#include "rma/connector.h"
#include "rma/receiver.h"
#include "rma/sender.h"
#include "rma/stagings.h"

namespace weft::rma {

// An offset in some rank's part of a window.
struct Place {
  const Window* window = nullptr;
  uint64_t offset = 0;
};

struct Signal {
  Place word;
  uint64_t amount = 0;
};

// Thread-safe, and no call waits for the network: those that take `done` or return it are called until it is true. A
// call that fails has logged why. A fault ends the operations with one rank, and leaves the other ranks' alone.
class Group final : public Progressable {
 public:
  // The listener must live until `connect` is done or has failed.
  Group(Setup setup, Listener& listener, Stagings& stagings);
  ~Group() override;

  // ---- All ranks make these calls in the same order, one at a time. Each waits at most the setup's timeout.

  [[nodiscard]] Time timeout() const { return setup_.timeout; }
  Status connect(bool& done);
  // The same `window`, at first null, is passed to each call. It is null again after an error.
  Status registerWindow(const Memory& memory, bool signalsAreNeverReset, Window*& window, bool& done);

  // ---- Operations. None is ever refused for lack of room.

  [[nodiscard]] Context& firstContext() { return firstContext_; }
  Context& openContext();
  // A signal shows after all that this rank has put or signalled to `rank` before, in any context.
  Status put(Context& context, uint32_t rank, Place from, Place to, size_t bytes, const std::optional<Signal>& signal,
             Request*& request);
  Status get(Context& context, uint32_t rank, Place from, Place to, size_t bytes, Request*& request);
  // Ends when all earlier gets of the context have. A null request means "finished".
  void flush(Context& context, Request*& request);

  void progress();
  Activity progressInBackground() override;
  [[nodiscard]] bool hasFailed() const { return hasFailed_.load(std::memory_order_relaxed); }
  void measure(stats::OneSided& into);

  // ---- Each of these first gives the operations concerned half a second to finish, and then fails them.

  bool tryDeregister(Window& window);
  bool tryClose(Context& context);
  // Then the group may be destroyed.
  bool tryLeave();

 private:
  friend struct Operation;

  struct Member : base::Link<> {
    Member(GroupState& group, uint32_t ofRank, const Connector::Comms& comms, const Extent& buffers);

    template <class Predicate>
    [[nodiscard]] bool hasOperation(Predicate matches) const {
      return sender.hasOperation(matches) || receiver.hasOperation(matches);
    }

    uint32_t rank;
    Sender sender;
    Receiver receiver;
    base::SharedFault fault;
  };

  // group.cc
  Result<void> makeMembers();
  [[nodiscard]] bool isOverdue();
  void drive(bool polls);
  void driveMembers();
  void drive(Member& member, bool checksForHeaders);
  void fail(Member& member, const Error& error);
  void failAll(const Error& error);
  void onOutOfMemory();
  template <class Predicate>
  bool finishOrFail(const char* what, Predicate isConcerned);

  // group_windows.cc
  Status tryRegister(const Memory& memory, bool signalsAreNeverReset, Window*& window, bool& done);
  void announce(Window& window, const Memory& memory, const Result<Staging*>& staging);
  Result<void> attach(Window& window, const Memory& memory, Staging* staging);
  Result<bool> gatherAnnouncements(Window& window);
  static bool uses(const Member& member, const Window& window);
  void remove(Window& window);

  // group_operations.cc
  Status checkRank(uint32_t rank) const;
  Status check(const char* what, uint32_t rank, Place place, size_t bytes) const;
  Operation& make(Operation::Kind kind, Context& context, Request*& request);
  void enqueue(Member& member, Operation& operation);
  Status test(Operation& operation, bool& done);
  [[nodiscard]] const Operation* getBefore(const Context& context, const Operation* end) const;

  base::FairLock mutex_;
  base::PollTracker pollTracker_;
  const Setup setup_;
  Stagings& stagings_;
  GroupState state_{*setup_.transport, stagings_.bodyBytes()};
  std::optional<Connector> connector_;
  std::unique_ptr<p2p::RegisteredBuffer> headerBuffers_;
  std::deque<Member> members_;  // by rank
  base::List<Member> busy_;
  Context firstContext_{*this};
  std::list<Context> contexts_;
  base::List<Operation, OfGroup> operations_;  // those that a caller holds, oldest first

  uint64_t round_ = 1;
  uint64_t receivesEnded_ = UINT64_MAX;  // as of the last look at every member
  std::optional<Time> waitingSince_;     // for a collective call
  std::optional<Time> closingSince_;
  bool isAborting_ = false;
  std::optional<Error> windowError_;  // ours, in the registration that is under way
  std::atomic<bool> hasFailed_{false};
  // Made ahead, so that failing allocates nothing.
  const base::SharedFault closed_ = base::makeFault({});
  const base::SharedFault outOfMemory_ = base::makeFault({Status::SystemError, "out of memory"});
};

// Once one wait has been in vain, the process is taken to be aborting, and no later call waits.
template <class Predicate>
bool Group::finishOrFail(const char* what, Predicate isConcerned) {
  drive(true);
  if (std::ranges::any_of(members_, isConcerned)) {
    const Time now = setup_.clock->now();
    if (!closingSince_) closingSince_ = now;
    if (!isAborting_ && now - *closingSince_ < base::kDeliveryGrace) return false;
    for (Member& member : members_) {
      if (isConcerned(member)) member.sender.stopAwaitingReplies();
      if (!isConcerned(member)) continue;
      isAborting_ = true;
      fail(member, {Status::InvalidUsage, base::format("{} before they had finished", what)});
    }
  }
  closingSince_.reset();
  return true;
}

}  // namespace weft::rma
