// One aggregator serves many jobs, within its memory, whatever becomes of some of them.
#include <optional>

#include "functional/collnet/scenarios.h"

namespace weft::functional {
namespace {

// Two jobs of two ranks, and a group across both, make like calls on different data.
void keepsJobsApart(Rank& self) {
  Job job(self, 1, "--threads 2");
  job.plugin();
  const Log log;
  Group own(job, inOrder(2, self.index() / 2 * 2));
  Group across(job);
  for (uint64_t seed = 0; seed < 2; ++seed) {
    Batch first(own, randomPlans(own, 16, kMiB, seed));
    Batch second(across, randomPlans(across, 16, kMiB, seed));
    CHECK_OK((self.index() % 2 == 0 ? first : second).wait());
    CHECK_OK((self.index() % 2 == 0 ? second : first).wait());
  }
  across.closeOn(job.reducers());
  exercise(own);
  own.closeOn(job.reducers());
  log.checkNoWarning();
  self.barrier();
}

// Processes 2 and 3 are the slow job. One is stopped while results are on their way to it. There is one thread.
void isNotStalledByAStoppedJob(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", "0");
  Job job(self, 1);
  Group group(job, inOrder(2, self.index() / 2 * 2));
  if (self.index() >= 2) {
    if (self.index() == 2) self.hear(0);
    Batch batch(group, Plans(8, {.bytes = 2 * kMiB}));
    if (self.index() == 3) sendPid(self);
    CHECK_OK(batch.wait());
  } else {
    std::optional<RankProcess> victim;
    exercise(group);
    if (self.index() == 0) {
      victim.emplace(self, 3).stop();
      self.tell(2);
    }
    for (int round = 0; round < 6; ++round) exercise(group);
    if (victim) victim->resume();
  }
  group.closeOn(job.reducers());
  self.barrier();
}

// Adds groups of this process alone until there are `enough`, or one is refused.
void occupy(Job& job, std::list<Group>& groups, size_t enough) {
  while (groups.size() < enough) {
    const Log log;
    Group& group = groups.emplace_back(job.self(), job.plugin(), inOrder(1, job.self().index()));
    if (group.connect() == Result::Success) {
      CHECK_OK(stream(group, {{.bytes = 64 * kKiB}}));
      continue;
    }
    CHECK_EQ(log.warnings({"out of memory", "--memory"}).size(), 1);
    groups.pop_back();
    return;
  }
}

void keepsItsLimitAndFreesWhatADeadJobHeld(Rank& self) {
  constexpr size_t kFarTooMany = 256;  // for 1 MiB to hold a page for each
  Job job(self, 1, "--threads 2 --memory 1M");
  std::list<Group> groups;
  if (self.index() == 1) {
    occupy(job, groups, kFarTooMany);
    CHECK(groups.size() > 2 && groups.size() < kFarTooMany);
    exercise(groups.front());
    self.tell(0, groups.size());
    sendPid(self);
    waitToBeKilled();
  }
  const auto fitted = self.hear<size_t>(1);
  const RankProcess victim(self, 1);
  occupy(job, groups, 1);
  CHECK(groups.empty());
  victim.kill();
  waitFor("the dead job's memory", [&] {
    sleepFor(0.3);
    occupy(job, groups, fitted / 2);
    return groups.size() == fitted / 2;
  });
  exercise(groups.back());
}

}  // namespace

void addCollNetSharingScenarios(Scenarios& scenarios) {
  scenarios.push_back({"collnet/sharing/memory", 2, Rdma, keepsItsLimitAndFreesWhatADeadJobHeld});
  scenarios.push_back({"collnet/sharing/jobs", 4, Workers, keepsJobsApart});
  scenarios.push_back({"collnet/sharing/stopped-job", 4, Rdma, isNotStalledByAStoppedJob});
}

}  // namespace weft::functional
