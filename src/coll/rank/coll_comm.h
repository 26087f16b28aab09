// The comm that NCCL holds: a lock, requests and registrations around one Member.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/fair_lock.h"
#include "base/poll_tracker.h"
#include "coll/rank/member.h"

namespace weft::coll {

class CollCommImpl final : public CollComm {
 public:
  CollCommImpl(Setup setup, std::unique_ptr<Connector> connector) : member_(std::move(setup), std::move(connector)) {}

  // Call until the group has formed. After a failure, which has been logged, the comm must still be closed.
  Status form(bool& formed);
  [[nodiscard]] size_t firstAggregators();  // as in Member
  // The group has formed, and NCCL is about to get it.
  void handOut();
  [[nodiscard]] const Setup& setup() const { return setup_; }
  // The calls so far were the plugin's own, and are not to be counted.
  void forgetCalls();

  Status registerMemory(const Memory& memory, Registration*& registration) override;
  void deregisterMemory(Registration* registration) override;
  Status start(const Collective& collective, std::span<const Extent> input, std::span<const Extent> output,
               Request*& request) override;
  Status flush(Registration* registration, Request*& request) override;
  void close() override;

  // As in Progressable. It does not drive the transport, which is a Progressable itself.
  Activity progressInBackground();
  // Leaves the group, or aborts it if calls are unfinished. Unlike close, it leaves the comm valid.
  void leave();
  // Whether it has left, but other ranks may still need its inputs or its reducer for their last results.
  [[nodiscard]] bool isStillNeeded();
  // These three are as in Delivering.
  Delivery delivery();
  void warnOfUndelivered();
  [[nodiscard]] bool hasUntendedCalls();
  [[nodiscard]] bool canBeDestroyed();
  // Adds its counts, and lists its group if that has formed and is not closed.
  void measure(stats::CollNet& into);

 private:
  // What the caller has done with the comm. The group's own state is in Member, and can end at any of these.
  enum class Lifetime : uint8_t { Open, Left, Closed };

  struct CallRequest final : Request, Call {
    explicit CallRequest(CollCommImpl& owner) : comm(owner) {}
    Status test(bool& done, int* size) override { return comm.test(*this, done, size); }

    CollCommImpl& comm;
    Time startedAt{};
  };

  Status test(CallRequest& call, bool& done, int* size);
  Result<void> prepare(Call& call, const Collective& collective, std::span<const Extent> input,
                       std::span<const Extent> output) const;
  void progress();
  template <class Part>
  bool progressGuarded(Part& part);
  void abortBecause(std::string_view action);
  Status reportEnd();
  [[gnu::cold, gnu::noinline]] void warnOfLongWait(const CallRequest& call);
  [[nodiscard]] Time waitingSince(const CallRequest& call) const { return std::max(call.startedAt, lastFinished_.at); }
  Delivery checkDelivery();
  void warnOfLostResults(std::string_view cause);

  base::FairLock mutex_;
  std::deque<CallRequest> calls_;
  std::vector<CallRequest*> spareCalls_;
  std::unordered_map<const Registration*, std::unique_ptr<UserRegistration>> registrations_;
  Member member_;
  const Setup& setup_ = member_.setup();

  Lifetime lifetime_ = Lifetime::Open;
  bool wasCalled_ = false;
  bool handedOut_ = false;
  bool warnedOfLostResults_ = false;
  bool owesResults_ = false;  // it has left in good order, and not all ranks are known to have their last results
  bool interrupted_ = false;  // by an exception: see progressGuarded
  bool endLogged_ = false;
  bool longWaitLogged_ = false;
  stats::Collectives finished_;
  Time waited_{};
  Time longestWait_{};
  base::LastReport lastFinished_;
  Time lastCalledAt_{};  // the last start or test
  base::PollTracker pollTracker_;
};

}  // namespace weft::coll
