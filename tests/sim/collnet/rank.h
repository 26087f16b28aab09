#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "coll/groups.h"
#include "sim/collnet/call_memory.h"
#include "sim/host.h"

namespace weft::sim {

// A process that uses CollNet as NCCL does, and checks the answers.
class Rank {
 public:
  Rank(World& world, Host& host, const GroupPlan& plan);

  [[nodiscard]] const coll::CollHandle& handle() const { return handle_; }
  // `onError` is told whether the group had formed.
  void begin(coll::Setup setup, std::vector<coll::CollHandle> handles, std::function<void(bool)> onError);

  [[nodiscard]] Host& host() const { return host_; }
  [[nodiscard]] bool over() const { return left_ || !host_.alive(); }
  [[nodiscard]] bool atRest();
  [[nodiscard]] size_t steps() const { return steps_; }
  [[nodiscard]] size_t finished() const { return finished_; }
  [[nodiscard]] bool formed() const { return formed_; }
  // It has done something that may fail the others.
  [[nodiscard]] bool spoiled() const { return spoiled_; }
  // Ends whatever is left, and checks that no finished call's memory was written.
  void tearDown();

 private:
  struct Open {
    CallMemory* memory = nullptr;
    Registration* registration = nullptr;
    Request* request = nullptr;
  };

  void progressInBackground();
  void tick();
  bool step();
  bool startNext();
  bool testOne();
  bool succeeded(Status status);
  void release(const Open& open);
  void leave();
  void exit(Time lingered);

  World& world_;
  Host& host_;
  const GroupPlan& group_;
  const RankPlan& plan_;
  std::deque<CallMemory> memories_;
  std::optional<coll::Groups> groups_{std::in_place};
  coll::Invitation* invitation_ = nullptr;
  coll::CollHandle handle_{};
  std::function<coll::Member*()> join_;
  std::function<void(bool)> onError_;
  coll::Member* member_ = nullptr;
  std::vector<Open> open_;

  bool formed_ = false;
  bool left_ = false;
  bool spoiled_ = false;
  size_t finished_ = 0;
  size_t steps_ = 0;
  Time wait_ = 1us;
  Time nextStart_{};
};

}  // namespace weft::sim
