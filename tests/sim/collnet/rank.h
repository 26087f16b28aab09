#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "coll/rank/groups.h"
#include "sim/collnet/call_memory.h"
#include "sim/host.h"

namespace weft::sim {

// An error that a rank got from its comm.
struct RankError {
  enum class From : uint8_t { Connect, Registration, Collective, Flush };

  From from = From::Connect;
  Status status = Status::Ok;
  std::string warning;
  size_t firstFailedCall = 0;  // all earlier calls have their results
};

// A process that uses CollNet as NCCL does, and checks the results.
class Rank {
 public:
  // What it has done that may fail other ranks.
  struct Conduct {
    bool failedToConnect = false;
    bool madeDifferentCall = false;
    bool gaveGpuInput = false;
    bool aborted = false;             // of its own accord, or on an error that did not come from the group
    std::optional<size_t> leftAfter;  // this many calls, all finished
    bool exited = false;
    bool exitedUndrained = false;
  };
  using ErrorHandler = std::function<void(const RankError&)>;

  Rank(World& world, Host& host, const GroupPlan& plan);

  [[nodiscard]] const coll::CollHandle& handle() const { return handle_; }
  void begin(coll::Setup setup, std::vector<coll::CollHandle> handles, ErrorHandler onError);

  [[nodiscard]] Host& host() const { return host_; }
  [[nodiscard]] const RankPlan& plan() const { return plan_; }
  [[nodiscard]] const Conduct& conduct() const { return conduct_; }
  [[nodiscard]] bool done() const { return left_ || !host_.alive(); }
  [[nodiscard]] bool holdsNothing();
  // As in coll::Member::mode; empty unless its group is open.
  [[nodiscard]] std::string reducers();
  [[nodiscard]] size_t finished() const { return finished_; }
  [[nodiscard]] size_t steps() const { return steps_; }
  [[nodiscard]] size_t finishedOnGpu() const { return finishedOnGpu_; }
  [[nodiscard]] bool formed() const { return formed_; }
  // Ends whatever is left, and checks that no finished call's memory was written.
  void tearDown();

 private:
  struct OpenCall {
    size_t number = 0;
    CallMemory::Registrations registrations{};
    Request* request = nullptr;
    bool flushing = false;  // the collective is done, and `request` is its flush
  };

  void progressInBackground();
  void tick();
  bool step();
  bool startNext();
  bool testOne();
  bool succeeded(Status status, RankError::From from);
  size_t firstFailedCall();
  void release(const OpenCall& call);
  void leave();
  void exit(Time waited);

  World& world_;
  Host& host_;
  const GroupPlan& group_;
  const RankPlan& plan_;
  std::deque<CallMemory> memories_;  // by call number
  std::optional<coll::Groups> groups_{std::in_place};
  coll::CollListener* listener_ = nullptr;
  coll::CollHandle handle_{};
  std::function<coll::CollCommImpl*()> join_;
  ErrorHandler onError_;
  coll::CollCommImpl* comm_ = nullptr;
  std::vector<OpenCall> open_;

  bool formed_ = false;
  bool left_ = false;
  Conduct conduct_;
  size_t finished_ = 0;
  size_t finishedOnGpu_ = 0;
  size_t steps_ = 0;
  size_t warningsBeforeStep_ = 0;
  Time wait_ = 1us;
  Time nextStart_{};
};

}  // namespace weft::sim
