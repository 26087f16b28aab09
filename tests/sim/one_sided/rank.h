#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "rma/group.h"
#include "sim/one_sided/copy_engine.h"
#include "sim/one_sided/windows.h"

namespace weft::sim::one_sided {

// A process that uses one-sided operations as NCCL does. Its application's thread connects, registers, deregisters and
// closes, and stays in each call until that ends. Its proxy thread makes the puts and gets meanwhile.
class Rank {
 public:
  // What it has done that may fail other ranks.
  struct Conduct {
    bool aborts = false;
    bool hasLeft = false;
    bool leftFailed = false;  // some group had failed when it was closed
    bool exitedUndrained = false;
  };
  // Called after a call has returned an error or thrown, and when a group first says that it has failed.
  using ErrorHandler = std::function<void(Rank&)>;

  Rank(World& world, Host& host, const Plan& plan, Windows& windows);

  [[nodiscard]] const Handle& handle(size_t group) const { return memberships_[group].handle; }
  void begin(const std::deque<Rank>& ranks, fabric::Clock& clock, ErrorHandler onError);
  // As a launcher would. A collective call must still end by itself.
  void abortAfter(Time delay);

  [[nodiscard]] Host& host() const { return host_; }
  [[nodiscard]] const CopyEngine& engine() const { return engine_; }
  [[nodiscard]] const Conduct& conduct() const { return conduct_; }
  [[nodiscard]] bool done() const { return conduct_.hasLeft || !host_.alive(); }
  [[nodiscard]] bool hadError() const { return hadError_; }
  [[nodiscard]] auto failedGroups() const { return std::ranges::count_if(memberships_, &Membership::hasFailed); }
  [[nodiscard]] bool hasDeregistered(size_t window) const { return isDeregistered_[window]; }
  [[nodiscard]] bool ranOutOfSlots() const { return ranOutOfSlots_; }
  [[nodiscard]] size_t steps() const { return steps_; }
  [[nodiscard]] std::string describe() const;
  // Ends whatever is left, and checks that all slots have come back.
  void tearDown();

 private:
  struct Membership {
    Listener* listener = nullptr;
    Handle handle{};
    rma::Setup setup;
    std::unique_ptr<rma::Group> group;
    rma::Context* context = nullptr;    // from connecting until closing
    std::vector<rma::Window*> windows;  // null unless registered
    bool hasFailed = false;
  };

  struct OpenRequest {
    Request* request;
    Call* call;  // for a flush, the get before it
    bool isFlush;
  };

  // Returns whether it succeeded.
  template <class Function>
  bool call(Function function);
  void onError();
  void progressInBackground();
  void tick();
  void lookAtSlots();
  rma::Staging* staging();

  // rank_application.cc. Each returns whether it got on.
  bool stepApplication();
  bool connect();
  bool registerWindow();
  bool deregister();
  bool closeContexts();
  bool leave();
  void closeAll();
  void exit(Time lingered);

  // rank_proxy.cc
  bool stepProxy();
  bool makeNextCall();
  [[nodiscard]] bool isRegistered(const Call& next) const;
  bool testOne();
  void checkFlushed(const Call& get);

  World& world_;
  Host& host_;
  const uint32_t rank_;
  const Plan& job_;
  const RankPlan& plan_;
  Windows& windows_;
  CopyEngine engine_;
  rma::Stagings stagings_{&engine_, job_.bodyBytes};
  std::vector<Membership> memberships_;
  ErrorHandler onError_;

  size_t connected_ = 0;
  size_t registered_ = 0;  // each window in each group in turn
  bool isInCollective_ = false;
  rma::Window* registering_ = nullptr;
  std::optional<size_t> deregistering_;
  std::vector<bool> isDeregistered_;

  size_t callsMade_ = 0;
  std::vector<OpenRequest> open_;

  Conduct conduct_;
  std::optional<Time> abortsAt_;
  bool hadError_ = false;
  bool ranOutOfSlots_ = false;
  size_t steps_ = 0;
  Time wait_ = 1us;
};

// The ABI turns an exception into an error.
template <class Function>
bool Rank::call(Function function) {
  bool succeeded = false;
  try {
    succeeded = host_.call(function) == Status::Ok;
  } catch (const std::bad_alloc&) {
    succeeded = false;
  }
  windows_.watch(rank_);
  bool hasNewlyFailed = false;
  for (Membership& membership : memberships_) {
    if (membership.group && membership.group->hasFailed() && !std::exchange(membership.hasFailed, true))
      hasNewlyFailed = true;
  }
  if (!succeeded || hasNewlyFailed) onError();
  return succeeded;
}

}  // namespace weft::sim::one_sided
