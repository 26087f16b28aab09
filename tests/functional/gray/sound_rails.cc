// Nothing is wrong with the rails: all are used, and load raises no alarm.
#include <sched.h>

#include <algorithm>
#include <list>

#include "functional/gray/rail_use.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

void spreadsPeersOverEqualRails(Rank& self) {
  Cluster cluster(self, 2, Pattern::Star);
  const Log log;
  cluster.run(kKiB, [&](Lockstep& traffic) {
    sleepFor(1.5);  // for the probes of new rails to pass
    const RailUse use = RailUse::measure(cluster, traffic, 1.5);
    const double busiest = std::max(use.shares[0], use.shares[1]) / (use.shares[0] + use.shares[1]);
    note(text("the busier rail carries ", busiest, " of what goes to ", self.count() - 1, " peers"));
    CHECK_IF_ALONE(busiest < 0.75);
  });
  log.checkNoWarning();
}

// Rank 0's ports are no faster than each sender's, so their queues fill and overflow.
void raisesNoAlarmUnderIncast(Rank& self, size_t bytes) {
  Cluster cluster(self, 2, Pattern::Incast);
  const Log log;
  std::list<GrayFault> limits;
  for (size_t rail = 0; self.index() == 0 && rail < cluster.railCount(); ++rail)
    limits.emplace_back(cluster.network(), Port{0, rail}, Impairment{.mbitsIn = kGrayMbits});
  cluster.run(bytes, [&](Lockstep& traffic) {
    note(text(RailUse::measure(cluster, traffic, 3).stepsPerSecond, " steps a second"));
    cluster.network().onSwitches("tc -s qdisc | grep -A1 tbf | grep -q 'dropped [1-9]'");
  });
  log.checkNoWarning();
}

// Threads that start later inherit it. The other cores stay free for other scenarios.
void keepToOneCore(int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(static_cast<size_t>(core), &cores);
  CHECK_EQ(sched_setaffinity(0, sizeof cores, &cores), 0);
}

void raisesNoAlarmOnABusyHost(Rank& self) {
  keepToOneCore(self.broadcast(sched_getcpu()));
  Cluster cluster(self, 2);
  const Log log;
  cluster.run(kEagerStep, [&](Lockstep& traffic) {
    for (const size_t bytes : {kEagerStep, kBulkStep}) {
      traffic.resize(bytes);
      std::array<std::thread, 8> spinners;
      for (std::thread& spinner : spinners) {
        spinner = std::thread([end = now() + 1.2] {
          while (now() < end) continue;
        });
      }
      for (std::thread& spinner : spinners) spinner.join();
      // As when a host swaps, or its container has used up its share of CPU time.
      const RankProcess peer(cluster.processes()[1]);
      for (const Seconds pause : {0.05, 0.15, 0.4}) {
        peer.stop();
        sleepFor(pause);
        peer.resume();
        sleepFor(0.1);
      }
    }
    const RailUse use = RailUse::measure(cluster, traffic, 0.5);
    note(text("afterwards: ", use));
    CHECK(use.shares[0] > 0.1 && use.shares[1] > 0.1);
  });
  log.checkNoWarning();
}

}  // namespace

void addSoundRailScenarios(Scenarios& scenarios) {
  scenarios.push_back({"gray/spread", 7, Rdma, spreadsPeersOverEqualRails});
  scenarios.push_back(
      {"gray/no-alarm/incast-eager", 7, Rdma, [](Rank& self) { raisesNoAlarmUnderIncast(self, 60'000); }});
  scenarios.push_back(
      {"gray/no-alarm/incast-bulk", 7, Rdma, [](Rank& self) { raisesNoAlarmUnderIncast(self, kBulkStep); }});
  scenarios.push_back({"gray/no-alarm/busy-host", 2, Workers, raisesNoAlarmOnABusyHost, Load::Heavy});
}

}  // namespace weft::functional
