// Aggregators that end or vanish in mid-job cause no error and change no result.
#include "functional/collnet/scenarios.h"
#include "functional/harness/network.h"

namespace weft::functional {
namespace {

constexpr size_t kCallsBetweenLosses = 24;
constexpr const char* kSilenceTimeout = "2";

// Process 0 calls `lose` for one aggregator after another, each time with eight calls in flight. Most are in place,
// where a result that has half landed has destroyed the input.
void outliveAggregators(Job& job, Group& group, size_t count, const std::function<void(size_t)>& lose) {
  const Log log;
  Plans plans = randomPlans(group, (count + 1) * kCallsBetweenLosses, 400 * kKiB, count);
  for (size_t i = 0; i < plans.size(); i += 2) plans[i] = {.bytes = 400 * kKiB, .inPlace = true};
  CHECK_OK(stream(group, plans, [&](size_t call) {
    const size_t loss = call / kCallsBetweenLosses;
    if (job.self().index() == 0 && call % kCallsBetweenLosses == 12 && loss < count) lose(loss);
  }));
  for (size_t left = count - 1; left > 0; --left) {
    CHECK_EQ(log.warnings({"lost the aggregator", text("goes on with ", left, " aggregator")}).size(), 1);
  }
  CHECK_EQ(log.warnings({"lost the aggregator", "goes on with embedded reducers"}).size(), 1);
}

void finishEmbedded(Group& group) {
  exercise(group);
  group.closeOn("embedded reducers");
}

void outlivesAggregatorsThatEnd(Rank& self) {
  Job job(self, 3);
  Group group(job);
  outliveAggregators(job, group, 3, [&](size_t loss) {
    if (loss != 1) job.aggregators().front().kill();
    job.aggregators().pop_front();  // the second gets SIGTERM
  });
  finishEmbedded(group);
}

void outlivesAggregatorsThatEndTogetherWhileItIsIdle(Rank& self) {
  Job job(self, 2);
  Group group(job);
  exercise(group);
  self.barrier();
  for (Aggregator& aggregator : job.aggregators()) aggregator.kill();
  self.barrier();
  finishEmbedded(group);
}

// A rolling upgrade in mid-job, and then the death of all aggregators while the group is idle.
void takesUpAggregatorsThatRestart(Rank& self) {
  constexpr Seconds kTakenUpWithin = 10;
  Job job(self, 2);
  Group group(job);
  const auto awaitBoth = [&](const Log& log) {
    const Seconds waited =
        waitFor("both aggregators", [&] { return !log.infos({"goes on with 2 aggregators"}).empty(); });
    checkPromise("taken up after", waited, kTakenUpWithin);
  };
  for (const bool isFirst : {true, false}) {
    const Log log;
    CHECK_OK(stream(group, Plans(kCallsBetweenLosses, {.bytes = 400 * kKiB, .inPlace = true}), [&](size_t call) {
      if (self.index() != 0 || call != kCallsBetweenLosses / 2) return;
      Aggregator& aggregator = isFirst ? job.aggregators().front() : job.aggregators().back();
      aggregator.terminate();
      aggregator.restart();
    }));
    awaitBoth(log);
    CHECK_EQ(log.warnings({"told to stop", "goes on with 1 aggregator"}).size(), 1);
    self.barrier();
  }
  const Log log;
  self.barrier();
  for (Aggregator& aggregator : job.aggregators()) aggregator.kill();
  waitFor("embedded reducers", [&] { return !log.warnings({"goes on with embedded reducers"}).empty(); });
  exercise(group);
  for (Aggregator& aggregator : job.aggregators()) aggregator.restart();
  self.barrier();
  awaitBoth(log);
  exercise(group);
  group.closeOn("2 aggregators");
  self.barrier();
}

// It comes back with results for calls that have since finished, and whose memory is gone.
void outlivesAnAggregatorThatFreezes(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", kSilenceTimeout);
  Job job(self, 1);
  Group group(job);
  const auto aggregator = [&] { return RankProcess(job.aggregators().front().process()); };
  outliveAggregators(job, group, 1, [&](size_t) { aggregator().stop(); });
  if (self.index() == 0) aggregator().resume();
  exercise(group);
  finishEmbedded(group);
}

// Hosts 0 and 1 have the ranks, and 2 and 3 an aggregator each, of which the second sends at a tenth of the rate.
void sparesASlowAggregator(Rank& self) {
  setVariable("WEFT_TOKEN", "secret");
  const Network network(self, rails(self, 1, self.index() == 2 ? 200 : self.index() == 3 ? 20 : 0));
  Job job(self);
  const std::string address =
      self.index() < 2 ? "" : job.aggregators().emplace_back(railAddress(self.index(), 0)).address();
  for (const int host : {2, 3}) job.addAggregator(host, address);
  if (self.index() < 2) {
    Group group(job, inOrder(2));
    const Log log;
    for (bool isSpared = false; !isSpared;) {
      CHECK_OK(stream(group, Plans(16, {.bytes = 256 * kKiB})));
      if (self.index() == 0) self.tell(1, isSpared = !log.infos({"slow aggregators: " + railAddress(3, 0)}).empty());
      if (self.index() == 1) isSpared = self.hear<bool>(0);
    }
    exercise(group);
    group.closeOn("2 aggregators");
  }
  self.barrier();
}

// Hosts 0 and 1 have the ranks, and 2 and 3 an aggregator each.
void outlivesAggregatorsThatAreCutOff(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", kSilenceTimeout);
  setVariable("WEFT_TOKEN", "secret");
  const Network network(self, rails(self, 1));
  Job job(self);
  const bool isRank = self.index() < 2;
  const std::string address = isRank ? "" : job.aggregators().emplace_back(railAddress(self.index(), 0)).address();
  for (const int host : {2, 3}) job.addAggregator(host, address);
  if (isRank) {
    Group group(job, inOrder(2));
    outliveAggregators(job, group, 2, [&](size_t loss) {
      self.tell(2 + static_cast<int>(loss));
      self.hear(2 + static_cast<int>(loss));
    });
    finishEmbedded(group);
  } else {
    self.hear(0);
    network.cut(0, self.index() == 2 ? Fault::Silent : Fault::Deaf);
    self.tell(0);
  }
  self.barrier();
}

}  // namespace

void addCollNetLossScenarios(Scenarios& scenarios) {
  scenarios.push_back({"collnet/loss/cut-off", 4, AnyProtocol, outlivesAggregatorsThatAreCutOff});
  scenarios.push_back({"collnet/loss/ended", 3, AnyMode, outlivesAggregatorsThatEnd});
  scenarios.push_back({"collnet/loss/frozen", 2, Rdma, outlivesAnAggregatorThatFreezes});
  scenarios.push_back({"collnet/loss/restarted", 2, Rdma, takesUpAggregatorsThatRestart});
  scenarios.push_back({"collnet/loss/slow", 4, Rdma, sparesASlowAggregator});
  scenarios.push_back({"collnet/loss/idle", 2, Rdma, outlivesAggregatorsThatEndTogetherWhileItIsIdle});
}

}  // namespace weft::functional
