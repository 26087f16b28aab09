#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "coll/aggregator/server.h"
#include "sim/collnet/aggregator_sockets.h"
#include "sim/collnet/group_error_check.h"
#include "sim/collnet/rank.h"
#include "sim/fault_injector.h"

namespace weft::sim {

// One run of CollNet: a group's calls under their faults. Every result must be right, every error must pass
// GroupErrorCheck, and in the end nothing may be left anywhere.
class GroupSimulation {
 public:
  explicit GroupSimulation(GroupPlan plan, bool tracing = false);
  GroupSimulation(const GroupSimulation&) = delete;
  GroupSimulation& operator=(const GroupSimulation&) = delete;
  ~GroupSimulation() { tearDown(); }

  // Returns the first check that failed, or nothing.
  const std::string& run();

  Cluster& cluster() { return cluster_; }
  GroupErrorCheck& errorCheck() { return errorCheck_; }
  [[nodiscard]] const std::deque<Rank>& ranks() const { return ranks_; }
  std::deque<Rank>& ranks() { return ranks_; }
  // After `run`, by the aggregator's last process.
  [[nodiscard]] uint64_t bytesReducedBy(size_t aggregator) const { return bytesReduced_.at(aggregator); }
  [[nodiscard]] size_t socketResets() const { return sockets_.resets(); }

 private:
  struct WorldClock final : fabric::Clock {
    explicit WorldClock(const World& source) : world(source) {}
    Time now() override { return world.now(); }

    const World& world;
  };

  struct WorldEntropy final : fabric::Entropy {
    explicit WorldEntropy(World& source) : world(source) {}
    uint64_t next() override { return world.random().next(); }

    World& world;
  };

  struct AggregatorProcess {
    AggregatorProcess(GroupSimulation& simulation, Host& host);

    std::unique_ptr<fabric::Bootstrap> listener;
    coll::Server server;
    coll::ReducerThread& thread;
    bool draining = false;
    bool stopping = false;
  };

  struct Aggregator {
    Host& host;
    std::optional<AggregatorStop> stop;  // until that has happened
    std::optional<Time> startsAt = Time{};
    std::unique_ptr<AggregatorProcess> process{};
    Time wait = 10us;
    StopRecord record{};
  };

  coll::Setup setupFor(Host& host);
  void serve(Aggregator& aggregator);
  bool step(Aggregator& aggregator);
  void awaitRanks();
  void awaitRelease();
  void tearDown();

  GroupPlan plan_;
  Cluster cluster_;
  World& world_ = cluster_.world;
  WorldClock clock_{world_};
  std::shared_ptr<WorldEntropy> entropy_ = std::make_shared<WorldEntropy>(world_);
  FaultInjector faultInjector_;
  AggregatorSockets sockets_{cluster_, plan_.socketResetChance};
  std::deque<Aggregator> aggregators_;
  std::deque<Rank> ranks_;
  GroupErrorCheck errorCheck_{cluster_, plan_, faultInjector_, ranks_,
                              [this](size_t host) { return aggregators_[host - ranks_.size()].record; }};
  std::vector<uint64_t> bytesReduced_;
  bool tornDown_ = false;
};

}  // namespace weft::sim
