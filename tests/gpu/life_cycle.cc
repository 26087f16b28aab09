// What jobs do with communicators, besides running collectives on one.
#include <chrono>
#include <functional>
#include <map>
#include <thread>

#include "gpu/die.h"
#include "gpu/modes.h"
#include "gpu/rank.h"

namespace weft::gpu {
namespace {

// One for LL, one near the eager limit, and one of many steps.
constexpr std::array<size_t, 3> kSampleCounts{3, 32771, 1000003};
constexpr size_t kLongCount = size_t{64} << 20;
constexpr int kGenerations = 3;

class Process {
 public:
  Process(const Job& job, int rank, size_t capacity)
      : job_(job), rank_(rank), self_(job.libnccl, rank, job.ranks, capacity) {}

  void runOnce() {
    join();
    checkEachCollective();
  }

  void destroyAndStartOver() {
    for (int generation = 0; generation < kGenerations; ++generation) {
      runOnce();
      self_.destroy();
    }
  }

  // The last rank never makes the call that the others abort.
  void abortAndStartOver() {
    for (int generation = 0; generation < kGenerations; ++generation) {
      runOnce();
      const Operation unfinished = next(Collective::AllReduce, kSampleCounts.back());
      self_.prepare(unfinished);
      if (rank_ + 1 < job_.ranks) self_.launch(unfinished);
      std::this_thread::sleep_for(std::chrono::milliseconds(rank_ + 1 < job_.ranks ? 200 : 400));
      self_.abort();
    }
    runOnce();
  }

  void split() {
    runOnce();
    for (const bool sharesResources : {true, false}) {
      self_.split(sharesResources);
      checkEachCollective();
    }
  }

  void runWithoutBlocking() {
    ncclConfig_t config = self_.defaultConfig();
    config.blocking = 0;
    join(config);
    checkEachCollective();
    self_.abort();  // which, unlike destroy, does not finish later
  }

  void runOnOneCta() {
    ncclConfig_t config = self_.defaultConfig();
    config.minCTAs = config.maxCTAs = 1;
    join(config);
    checkEachCollective();
  }

  // Each replay gets new data. A broadcast's root is part of the graph, and comes round again after `ranks` rounds.
  void replayGraphs() {
    join();
    forEachOperation([&](Operation operation) {
      self_.capture(operation);
      for (int replay = 0; replay < 3; ++replay, operation.round += static_cast<uint32_t>(job_.ranks)) {
        self_.prepare(operation);
        self_.replay();
        self_.waitOrReportError();
        self_.verify(operation);
      }
    });
  }

  // Long enough for tests/gpu/run to cut a rail in the middle of it.
  void runOneLongCollective() {
    join();
    check(next(Collective::AllReduce, kLongCount));
    checkEachCollective();
  }

 private:
  void join() { join(self_.defaultConfig()); }
  void join(const ncclConfig_t& config) { self_.join(base::format("{}/id{}", job_.folder, joins_++), config); }
  Operation next(Collective collective, size_t count) { return {collective, job_.ranks, count, ++round_}; }

  void check(const Operation& operation) {
    self_.prepare(operation);
    self_.launch(operation);
    self_.waitOrReportError();
    self_.verify(operation);
  }

  void forEachOperation(const std::function<void(const Operation&)>& use) {
    for (size_t kind = 0; kind < kCollectiveNames.size(); ++kind) {
      for (const size_t count : kSampleCounts) use(next(static_cast<Collective>(kind), count));
    }
  }

  void checkEachCollective() {
    forEachOperation([&](const Operation& operation) { check(operation); });
  }

  const Job& job_;
  int rank_;
  Rank self_;
  int joins_ = 0;
  uint32_t round_ = 0;
};

}  // namespace

bool checkLifeCycle(const Job& job, int rank, const std::string& name) {
  const std::map<std::string, void (Process::*)()> cases{
      {"once", &Process::runOnce},
      {"destroy", &Process::destroyAndStartOver},
      {"abort", &Process::abortAndStartOver},
      {"split", &Process::split},
      {"non-blocking", &Process::runWithoutBlocking},
      {"one-cta", &Process::runOnOneCta},
      {"graphs", &Process::replayGraphs},
      {"long", &Process::runOneLongCollective},
  };
  const auto found = cases.find(name);
  if (found == cases.end()) return false;
  Process process(job, rank, name == "long" ? kLongCount : kSampleCounts.back() * static_cast<size_t>(job.ranks));
  (process.*found->second)();
  return true;
}

}  // namespace weft::gpu
