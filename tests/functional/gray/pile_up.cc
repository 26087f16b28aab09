// Faults leave no descriptor and no memory behind, and a shortage of descriptors costs only speed.
#include <fcntl.h>
#include <unistd.h>

#include "functional/gray/growth.h"
#include "functional/gray/random_faults.h"
#include "functional/harness/options.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

// As when a firewall forgets its flows: the receiver is left with half a message, and never hears of an end.
void freesConnectionsThatDieInMidMessage(Rank& self, Pattern pattern, size_t bytes) {
  Cluster cluster(self, 1, pattern);
  cluster.run(bytes, [&](Lockstep& traffic) {
    const Growth growth(cluster, traffic);
    const int receiver = pattern == Pattern::Incast ? 0 : self.count() - 1;
    for (int round = 0; round < 3; ++round) {
      {
        const GrayFault fault(cluster.network(), {receiver, 0}, {.silencesConnections = 1});
        fault.awaitHit();
        sleepFor(0.3);
      }
      for (int step = 0; step < 2; ++step) traffic.awaitStep();
    }
    note(text("steps of at most ", traffic.takeLongestStep(), " s; ", growth.awaitNone()));
  });
}

// One end closes its connections and forgets them, and the other never hears of it.
void freesConnectionsAfterLongOutages(Rank& self) {
  Cluster cluster(self, 2, Pattern::Star);
  forgetClosedSocketsSoon();
  cluster.run(kKiB, [&](Lockstep& traffic) {
    const Growth growth(cluster, traffic);
    // The second outage meets connections that were made after the first, and may carry data only one way.
    for (int outage = 0; outage < 2; ++outage) {
      {
        const GrayFault fault(cluster.network(), {0, 1}, kSilence);
        sleepFor(3.5);
      }
      sleepFor(1.5);
    }
    note(growth.awaitNone());
  });
}

void staysFlatOverManyFaults(Rank& self, int count) {
  Cluster cluster(self, 3, Pattern::MeshAndAllReduce);
  forgetClosedSocketsSoon();
  cluster.run(kEagerStep, [&](Lockstep& traffic) {
    Growth growth(cluster, traffic);
    traffic.mixSizes(1, 0.02);
    RandomFaults faults(cluster, 1, {.betweenFaults = 0.12, .longestFault = 1.5, .soundRailMoves = 3});
    while (faults.count() < count) {
      faults.addOne();
      if (faults.count() == std::min(count / 2, 100)) growth.remeasureMemory();
    }
    faults.healAll();
    traffic.awaitStep();
    note(text(count, " faults, steps of at most ", traffic.takeLongestStep(), " s; ", growth.awaitNone(2 * kPatience)));
  });
}

// On one rail rank 0 would need half of these, and on all four far more.
constexpr int kFewDescriptors = 150;

void givesUpSpeedForDescriptors(Rank& self) {
  Cluster cluster(self, 4, Pattern::Star);
  cluster.run(kBulkStep, [&](Lockstep& traffic) {
    sleepFor(1.5);
    traffic.awaitStep();
    note(text("with ", self.count() - 1, " peers: ", Usage::measure()));
  });
}

void worksUnderALowLimit(Rank& self) {
  limitDescriptors(kFewDescriptors);
  givesUpSpeedForDescriptors(self);
}

// On a busy host all peers fall silent at once. Each loses its lane, and must get a new one afterwards, even if at
// first there is no descriptor for it.
void ridesOutABurstOfReconnects(Rank& self) {
  limitDescriptors(kFewDescriptors);
  Cluster cluster(self, 4, Pattern::Star);
  cluster.run(kBulkStep, [&](Lockstep& traffic) {
    const std::vector<RankProcess> peers(cluster.processes().begin() + 1, cluster.processes().end());
    for (const RankProcess& peer : peers) peer.stop();
    sleepFor(2);
    limitDescriptors(1);
    for (const RankProcess& peer : peers) peer.resume();
    sleepFor(2);
    limitDescriptors(kFewDescriptors);
    const Seconds start = now();
    for (int step = 0; step < 2; ++step) traffic.awaitStep();
    note(text("traffic went on after ", now() - start, " s, with ", Usage::measure()));
  });
}

// The lowest free descriptor then says nothing about how many are left.
void worksWhenTheProgramHoldsTheHighDescriptors(Rank& self) {
  constexpr int kLimit = 1024;
  limitDescriptors(kLimit);
  for (int number = kFewDescriptors; number < kLimit; ++number)
    CHECK_EQ(dup3(STDOUT_FILENO, number, O_CLOEXEC), number);
  givesUpSpeedForDescriptors(self);
}

}  // namespace

void addPileUpScenarios(Scenarios& scenarios) {
  const auto midMessage = [](Pattern pattern, size_t bytes) {
    return [=](Rank& self) { freesConnectionsThatDieInMidMessage(self, pattern, bytes); };
  };
  const auto manyFaults = [](int count) { return [=](Rank& self) { staysFlatOverManyFaults(self, count); }; };
  scenarios.push_back({"pile-up/30-faults", 3, Workers, manyFaults(30), Load::Heavy});
  scenarios.push_back({"pile-up/long-outages", 4, Rdma, freesConnectionsAfterLongOutages});
  scenarios.push_back({"pile-up/mid-message/eager", 4, Rdma, midMessage(Pattern::Incast, 60'000)});
  scenarios.push_back({"pile-up/mid-message/bulk", 3, AnyProtocol, midMessage(Pattern::Incast, kBulkStep)});
  scenarios.push_back({"pile-up/mid-message/aggregator", 3, Rdma, midMessage(Pattern::AllReduce, 60'000)});
  scenarios.push_back({"pile-up/low-limit", 9, Rdma, worksUnderALowLimit, Load::Heavy});
  scenarios.push_back({"pile-up/burst-of-reconnects", 9, Rdma, ridesOutABurstOfReconnects, Load::Heavy});
  scenarios.push_back(
      {"pile-up/high-descriptors-taken", 9, Workers, worksWhenTheProgramHoldsTheHighDescriptors, Load::Heavy});
  scenarios.push_back({"pile-up/1000-faults", 4, AnyRdma, manyFaults(1000), Load::OnRequest});
}

}  // namespace weft::functional
