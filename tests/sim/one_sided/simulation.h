#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "sim/fault_injector.h"
#include "sim/one_sided/rank.h"

namespace weft::sim::one_sided {

// One run of one-sided operations under their faults. Every rank must finish, or end with an error that has a cause,
// and in the end nothing may be left anywhere.
class Simulation {
 public:
  explicit Simulation(const Plan& plan, bool tracing = false);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() { tearDown(); }

  // Returns the first check that failed, or nothing.
  const std::string& run();

  Cluster& cluster() { return cluster_; }
  [[nodiscard]] const Windows& windows() const { return windows_; }
  [[nodiscard]] const std::deque<Rank>& ranks() const { return ranks_; }
  std::deque<Rank>& ranks() { return ranks_; }
  [[nodiscard]] bool warnedOf(std::string_view text) const;
  // For a test that causes errors in a way of its own.
  void excuseAllErrors() { excusesAllErrors_ = true; }

 private:
  struct WorldClock final : fabric::Clock {
    explicit WorldClock(const World& source) : world(source) {}
    Time now() override { return world.now(); }

    const World& world;
  };

  void checkError(Rank& rank);
  bool isExcused(size_t rank, std::string_view warning);
  bool mayFail(size_t rank, size_t other, bool connects);
  void abortThoseLeftWaiting();
  void awaitRanks();
  void checkChecksums();
  void tearDown();

  Plan plan_;
  Cluster cluster_;
  World& world_ = cluster_.world;
  WorldClock clock_{world_};
  FaultInjector faultInjector_;
  Windows windows_{cluster_, plan_};
  std::deque<Rank> ranks_;
  std::vector<size_t> warningsChecked_;  // by rank
  bool excusesAllErrors_ = false;
  bool tornDown_ = false;
};

}  // namespace weft::sim::one_sided
