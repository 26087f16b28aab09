#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "coll/desk.h"
#include "sim/collnet/doors.h"
#include "sim/collnet/rank.h"
#include "sim/fault_injector.h"

namespace weft::sim {

// One run of CollNet: a group's calls under their faults. Every result must be right, every error must have a rank to
// blame, since the loss of aggregators is no excuse, and in the end nothing may be left anywhere.
class GroupSimulation {
 public:
  explicit GroupSimulation(GroupPlan plan, bool tracing = false);
  GroupSimulation(const GroupSimulation&) = delete;
  GroupSimulation& operator=(const GroupSimulation&) = delete;
  ~GroupSimulation() { tearDown(); }

  // Returns the first check that failed, or nothing.
  const std::string& run();

  Cluster& cluster() { return cluster_; }
  [[nodiscard]] const std::deque<Rank>& ranks() const { return ranks_; }

 private:
  struct WorldClock final : fabric::Clock {
    explicit WorldClock(const World& source) : world(source) {}
    Time now() override { return world.now(); }

    const World& world;
  };

  struct Aggregator {
    Aggregator(Host& machine, Doors& doors, fabric::Clock& clock, uint64_t memoryBytes);

    Host& host;
    std::unique_ptr<fabric::Bootstrap> door;
    coll::Station station;
    coll::Desk desk;
    Time wait = 10us;
    std::optional<Time> stoppedAt;
  };

  coll::Setup setupFor(Host& host);
  void serve(Aggregator& aggregator);
  void onError(const Rank& rank, bool formed);
  [[nodiscard]] bool ranksExcuse(bool formed);
  [[nodiscard]] bool aggregatorsExcuseConnect();
  void awaitRanks();
  void awaitRest();
  void tearDown();

  GroupPlan plan_;
  Cluster cluster_;
  World& world_ = cluster_.world;
  WorldClock clock_{world_};
  FaultInjector faultInjector_;
  Doors doors_{cluster_};
  std::deque<Aggregator> aggregators_;
  std::deque<Rank> ranks_;
  bool tornDown_ = false;
};

}  // namespace weft::sim
