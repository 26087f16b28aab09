// `weft stats --job` names the culprit of real jobs, and the log says whom a rank waited for.
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "functional/collnet/collective.h"
#include "functional/harness/gray_fault.h"
#include "functional/harness/options.h"
#include "functional/scenarios/scenario.h"
#include "functional/stats/training.h"

namespace weft::functional {
namespace {

using Conduct = Training::Conduct;

// For all ranks. Other tests' jobs run on this machine too, so each has a name of its own.
void nameJob(Rank& self) {
  setVariable("SLURM_JOB_ID", text("test", self.broadcast(getpid())));
  setVariable("RANK", text(self.index()));
}

// Each host's processes go into a file of their own, if jq's condition `reports` holds for them. So this takes the way
// of a user who has collected the files. `condition` is on the job's entry.
bool verdictHolds(std::string_view condition, std::string_view reports = "true", Seconds interval = 0.5) {
  const std::string script = text(
      R"sh(unset LD_LIBRARY_PATH; files=$(mktemp -d); trap 'rm -r "$files"' EXIT; ./weft stats --json --interval )sh",
      interval,
      R"sh( 2>/dev/null | jq -c '. as $all | [.processes[] | select(.job == env.SLURM_JOB_ID or .role == "aggregator") | select()sh",
      reports,
      R"sh()] | group_by(.host)[] | $all + {host: .[0].host, processes: ., warnings: []}' | split -l 1 - "$files/" && )sh",
      R"sh(./weft stats --job --hung-after 1.5 --json "$files"/* | )sh",
      R"sh(jq -ec '.jobs | debug | length == 1 and (.[0] | )sh", condition, ")'");
  return std::system(script.c_str()) == 0;  // NOLINT(cert-env33-c): a pipeline
}

void awaitVerdict(std::string_view condition, std::string_view reports = "true", Seconds interval = 0.5,
                  Place place = Place()) {
  waitFor(
      "the verdict", [&] { return verdictHolds(condition, reports, interval); }, place);
}

std::string blames(std::string_view kind, int rank) {
  return text(R"((.kind == ")", kind, R"(" and .culprit.rank == ")", rank, R"("))");
}

// The faults add up, and each verdict must come in spite of the earlier ones.
void namesEachCulpritOf16(Rank& self) {
  constexpr int kSlowRank = 5;
  constexpr int kGrayHost = 11;
  constexpr int kStoppingRank = 8;
  constexpr Seconds kEnoughSteps = 2.75;
  nameJob(self);
  const Network network(self, rails(self, 2));
  network.disableSegmentationOffload();
  Training training(self, 0.5);
  const bool judges = self.index() == 0;
  if (judges) awaitVerdict(".ranks == 16 and .hosts == 16 and .verdict == null", "true", kEnoughSteps);
  self.barrier();

  if (self.index() == kSlowRank) training.behave(Conduct::Slow);
  if (judges) {
    training.awaitSteps(1);
    awaitVerdict(text("(.hung | not) and (.verdict | ", blames("straggler", kSlowRank), ")"), "true", kEnoughSteps);
  }
  self.barrier();

  const std::string grayLink = text("(", blames("link", kGrayHost), R"( and .nic == "rail1" and .other_end == null))");
  std::optional<GrayFault> fault;
  if (judges) {
    fault.emplace(network, Port{kGrayHost, 1}, Impairment{.mtu = 1500});
    awaitVerdict(text("(.hung | not) and (.verdict | ", grayLink, R"( and (.message | test("MTU"))))"));
  }
  self.barrier();

  if (self.index() == kStoppingRank) training.behave(Conduct::PostsNothing);
  if (judges) {
    awaitVerdict(text(".hung and (.verdict | ", blames("rank", kStoppingRank),
                      R"( and (.message | test("15 ranks in all"))) and (.findings[1] | )", grayLink, ")"));
    CHECK(verdictHolds(text(".verdict | ", blames("rank", kStoppingRank)), R"(.rank != "2")"));
    CHECK(verdictHolds(text(".verdict | ", blames("missing", kStoppingRank)),
                       text(R"(.rank != ")", kStoppingRank, "\"")));
  }
  self.barrier();
  training.stop();
  self.barrier();
}

// With one rail, the plugin has no other to compare it with.
void namesTheOnlyRailOfAHost(Rank& self) {
  nameJob(self);
  const Network network(self, rails(self, 1));
  Training training(self, 0.01);
  if (self.index() == 2) network.shape(0, 4);
  if (self.index() == 0) {
    awaitVerdict(R"((.hung | not) and (.verdict | .kind == "link" and .culprit.host == "node-2"))", "true", 1);
  }
  self.barrier();
  if (self.index() == 0) {
    const GrayFault cut(network, {3, 0}, kSilence);
    awaitVerdict(text(".hung and (.verdict | ", blames("link", 3), R"( and (.message | test("at rail0 of node-3"))))"));
  }
  self.barrier();
  training.stop();
  self.barrier();
}

// So short a ring does not fill the stuck rank's receives, and all three wait.
void namesAStuckGpuThenAStoppedAndAKilledRank(Rank& self) {
  nameJob(self);
  Training training(self, 0.2);
  training.awaitSteps(1);
  if (self.index() == 2) {
    training.behave(Conduct::StuckGpu);
    sendPid(self);
    waitToBeKilled();
  }
  if (self.index() == 0) {
    const RankProcess victim(self, 2);
    awaitVerdict(text(".hung and (.verdict | ", blames("cycle", 2), ")"));
    victim.stop();
    awaitVerdict(text(".hung and (.verdict | ", blames("stopped", 2), ")"));
    const Log log;
    victim.kill();
    awaitVerdict(text(".hung and (.verdict | ", blames("missing", 2), ")"));
    CHECK_EQ(log.warnings({"(rank 2 of job test", "is gone", "Last counters: sent ", "failovers 0"}).size(), 1);
    CHECK_EQ(log.infos({"last counters of lost rank 2 of job test", "round trip"}).size(), 1);
    self.tell(1);
    self.hear(1);
  } else {
    self.hear(0);
    self.tell(0);
  }
}

void namesALateRankThenTheAggregator(Rank& self) {
  nameJob(self);
  setVariable("WEFT_PEER_TIMEOUT", "20");
  Job job(self, 1);
  Group group(job, inOrder(3));
  Collective sum(group, {.bytes = 4096});
  if (self.index() != 1) CHECK_OK(sum.start());
  if (self.index() == 0) {
    awaitVerdict(text(".hung and (.verdict | ", blames("rank", 1), R"( and (.message | test("start a collective"))))"));
    const pid_t process = job.aggregators().front().process();
    const RankProcess aggregator(process);
    aggregator.stop();
    awaitVerdict(text(R"(.hung and (.verdict | .kind == "aggregator" and .culprit.pid == )", process, ")"));
    aggregator.resume();
  }
  self.barrier();
  if (self.index() == 1) CHECK_OK(sum.start());
  CHECK_OK(sum.wait());
}

// Rank 0 waits with two receives, and then with two sends.
void logsALongWaitOnce(Rank& self) {
  constexpr Seconds kTimeout = 1.5;
  setVariable("WEFT_PEER_TIMEOUT", text(kTimeout));
  setVariable("SLURM_JOB_ID", "a\nb");
  setVariable("SLURM_PROCID", text(self.index() + 6));
  const Log log;
  Ring ring(self);
  for (const bool sends : {false, true}) {
    Comm& comm = sends == (self.index() == 0) ? ring.out : ring.in;
    const Memory memory(comm, kMiB);
    std::vector<Request> requests;
    if (self.index() == 0) {
      const Seconds start = now();
      requests = {comm.post(memory.slice(0, kMiB / 2)), comm.post(memory.slice(kMiB / 2, kMiB / 2))};
      const std::string_view what = sends ? "a send has waited" : "a receive has waited";
      const auto lines = [&] { return log.warnings({what, "(rank 7 of job a?b, ", "is alive"}).size(); };
      waitFor("the line", [&] { return requests[0].poll() || lines() > 0; });
      CHECK(now() - start > kTimeout - 0.3);
      repeatFor(sends ? 0.1 : 1.2 * kTimeout, [&] { CHECK(!requests[0].poll()); });
      CHECK_EQ(lines(), 1);
    }
    self.barrier();
    if (self.index() == 1)
      requests = {comm.post(memory.slice(0, kMiB / 2)), comm.post(memory.slice(kMiB / 2, kMiB / 2))};
    for (Request& request : requests) CHECK_OK(request.wait());
  }
  CHECK_EQ(log.warnings().size(), self.index() == 0 ? 2 : 0);
}

}  // namespace

void addVerdictScenarios(Scenarios& scenarios) {
  // Alone, since reading 16 ranks again and again starves the other scenarios.
  scenarios.push_back({"stats/job-of-16", 16, Rdma, namesEachCulpritOf16, Load::OnRequest});
  scenarios.push_back({"stats/job-on-one-rail", 4, Rdma, namesTheOnlyRailOfAHost});
  scenarios.push_back({"stats/job-stuck-stopped-killed", 3, Rdma, namesAStuckGpuThenAStoppedAndAKilledRank});
  scenarios.push_back({"stats/job-with-collnet", 3, Rdma, namesALateRankThenTheAggregator});
  scenarios.push_back({"stats/long-wait", 2, AnyProtocol, logsALongWaitOnce});
}

}  // namespace weft::functional
