// The verdicts of `weft stats --job` on jobs that are hard to stage, and whom the launchers' variables name.
#include <catch2/catch.hpp>

#include "base/text.h"
#include "cli/json.h"
#include "cli/stats/job.h"
#include "cli/stats/report.h"

namespace weft::cli {
namespace {

using Catch::Contains;

class SeenJob {
 public:
  explicit SeenJob(uint32_t ranks, uint32_t perHost = 1) {
    for (uint32_t index = 0; index < ranks; ++index) {
      SeenProcess& process = rank(index);
      process = {
          {index + 1, base::format("n{}", index / perHost), 100 + index, "j", index}, 100, 0, 3, 0.3, 30, 0, 999, 999};
      seen.hosts.insert(process.identity.host);
    }
  }

  SeenProcess& rank(uint32_t index) { return seen.processes[index + 1]; }
  SeenPeer& link(uint32_t from, uint32_t to) { return rank(from).peers.emplace_back(SeenPeer{rank(to).identity}); }
  void waits(uint32_t from, uint32_t to, double seconds = 10) { link(from, to).unmatchedReceive = seconds; }

  // As in "rank 3, straggler 5".
  std::string findings() {
    std::vector<std::string> all;
    for (const JobVerdict& job : judgeJobs(seen, 3).jobs) {
      for (const JobFinding& found : job.findings) {
        all.push_back(base::format("{} {}", found.kindName(), found.culprit ? rankOf(*found.culprit) : "?"));
      }
    }
    return base::join(all);
  }
  [[nodiscard]] std::string text() const { return base::join(tabulate(judgeJobs(seen, 3)), "\n"); }

  Observations seen;
};

TEST_CASE("short waits are no hang, but continue a chain of long ones") {
  SeenJob job(4);
  job.waits(1, 2, 1);
  CHECK(job.findings().empty());
  job.waits(0, 1);
  CHECK(job.findings() == "rank 2");
}

TEST_CASE("receives that a rank has posted ahead and does not test do not excuse it") {
  SeenJob job(3);
  for (uint32_t rank = 0; rank < 3; ++rank) job.waits(rank, (rank + 1) % 3);
  CHECK(job.findings() == "cycle ?");
  CHECK_THAT(job.text(), Contains("rank 0 on n0, rank 1 on n1, rank 2 on n2"));
  job.rank(1).peers[0].untestedFor = 9;
  CHECK(job.findings() == "rank 1");
  for (const uint32_t rank : {0U, 2U}) job.rank(rank).peers[0].untestedFor = 9;
  CHECK(job.findings().empty());
}

TEST_CASE("a rank that may be waiting over NVLink is not the first suspect") {
  SeenJob job(8, 2);  // on each host the even rank receives, and the odd one sends
  job.waits(4, 3);
  job.waits(6, 5, 11);
  job.waits(0, 7, 12);
  CHECK(job.findings() == "rank 3");
  CHECK_THAT(job.text(), Contains("rank 5 on n2") && Contains("NVLink"));
}

TEST_CASE("a silent peer is a link, a stopped process or a missing host, by what its host says") {
  SeenJob job(2);
  job.link(0, 1).silence = 5;
  CHECK_THAT(job.text(), Contains("the link between n0 and n1"));
  job.rank(1).staleFor = 5;
  CHECK(job.findings() == "stopped 1");
  job.rank(0).staleFor = 5;
  CHECK_THAT(job.text(), Contains("suspended"));
  job.rank(0).staleFor = 0;
  job.seen.processes.erase(2);
  CHECK_THAT(job.text(), Contains("no such process"));
  job.seen.hosts.erase("n1");
  CHECK(job.findings() == "missing 1");
  CHECK_THAT(job.text(), Contains("its host gave no counters"));
}

TEST_CASE("data that does not arrive is blamed on the link, though its receiver waits for the sender") {
  SeenJob job(2);
  job.waits(1, 0);
  job.link(0, 1).undelivered = 9;
  CHECK_THAT(job.text(), Contains("heartbeats pass, but no data"));
}

TEST_CASE("a rank that is still receiving a message over a slow link is not blamed") {
  SeenJob job(3);
  job.waits(2, 1);
  job.link(1, 0).transferring = 9;
  CHECK_THAT(job.text(), Contains("slowed") && Contains("the link between rank 1 on n1 and rank 0 on n0"));
}

TEST_CASE("the aggregator is blamed only if all ranks have started the collective") {
  SeenJob job(3);
  for (uint32_t rank = 0; rank < 3; ++rank) {
    job.rank(rank).groups.push_back({"key", 3, 1, 9});
    job.rank(rank).peers.push_back({{.id = 99, .host = "far", .job = "", .isAggregator = true}});
  }
  CHECK_THAT(job.text(), Contains("no result has come for 9.0 s from the aggregator on far"));
  job.rank(0).sinceReceived = 0.1;
  CHECK(job.findings().empty());
  job.rank(0).sinceReceived = 9;
  job.rank(2).groups[0].stalled = 0;
  CHECK(job.findings() == "rank 2");
  job.seen.processes.erase(3);
  CHECK_THAT(job.text(), Contains("only 2 of its 3 ranks"));
}

TEST_CASE("a link is compared with those that leave their hosts") {
  SeenJob job(16);
  for (uint32_t rank = 0; rank < 16; ++rank) {
    SeenPeer& next = job.link(rank, (rank + 1) % 16);
    next.isLocal = rank % 4 != 0;
    next.sendingShare = next.isLocal ? 0.01 : 0.4;
    next.sentRate = 1;
    next.rails.push_back({"eth0", "eth0", "", 0.0001});
  }
  CHECK(job.findings().empty());
  job.rank(8).peers[0].rails[0].roundTrip = 0.05;
  CHECK_THAT(job.text(), Contains("between eth0 of n8 and eth0 of n9") && Contains("a round trip takes 50"));
  job.rank(8).peers[0].sendingShare = 0.95;
  CHECK_THAT(job.text(), Contains("95% of the time"));
}

TEST_CASE("a straggler needs a long interval, or its totals too") {
  SeenJob job(8);
  job.rank(6).waitingShare = 0.15;
  CHECK(job.findings() == "straggler 6");
  job.rank(0).interval = 1;
  CHECK(job.findings().empty());
  job.rank(6).usualWaits = 26;
  CHECK(job.findings() == "straggler 6");
  job.rank(6).receivedBytes = 0;
  CHECK(job.findings().empty());
}

TEST_CASE("in a hung job the totals still name a straggler, and other jobs are judged apart") {
  SeenJob job(6);
  for (const uint32_t rank : {4U, 5U}) job.rank(rank).identity.job = "other";
  job.waits(0, 1);
  job.rank(1).waitingShare = 0;
  job.rank(2).usualWaits = 13;
  CHECK(job.findings() == "rank 1, straggler 2");
  CHECK_THAT(job.text(),
             Contains("job j, 4 ranks on 4 hosts: hung") && Contains("job other, 2 ranks on 2 hosts: no culprit"));
}

TEST_CASE("the hosts' JSON is read as people save it") {
  StatsReport report;
  report.host = "n\033";
  report.warnings = {"a warning"};
  report.processes.emplace_back().now.identity = {7, "pod", 1, "j\n", 3};
  report.compareWith({});
  const std::string json = toJson(report, false);
  for (const std::string& text : {json, "\xEF\xBB\xBF" + json + "\r\n", json + json, "[" + json + "]"}) {
    Observations seen;
    REQUIRE(readStatsJson(text, seen));
    CHECK(seen.processes.at(7).identity.describe() == "rank 3 of job j? on pod");
    CHECK(seen.warnings == std::vector<std::string>{"n?: a warning"});
  }
  for (const std::string& text :
       {std::string(), std::string("{}"), std::string("7"), json.substr(0, 200), std::string(100000, '[')}) {
    Observations seen;
    CHECK_FALSE(readStatsJson(text, seen));
  }
}

std::string whoIs(const base::Environment& environment) {
  stats::Identity identity = stats::identifyByLauncher(environment);
  identity.pid = 12;
  return identity.describeProcess();
}

TEST_CASE("the outermost launcher names the job, and the innermost the rank") {
  CHECK(whoIs({}) == "pid 12");
  CHECK(whoIs({{"SLURM_JOB_ID", "9"}, {"SLURM_PROCID", "2"}}) == "rank 2 of job 9");
  CHECK(whoIs({{"SLURM_JOB_ID", "9"}, {"SLURM_PROCID", "2"}, {"RANK", " 19"}, {"TORCHELASTIC_RUN_ID", "x"}}) ==
        "rank 19 of job 9");
  CHECK(whoIs({{"SLURM_JOB_ID", "9"}, {"SLURM_PROCID", "0"}, {"ENVIRONMENT", "BATCH"}}) == "pid 12 of job 9");
  CHECK(whoIs({{"SLURM_PROCID", "1"}, {"ENVIRONMENT", "BATCH"}, {"SLURM_STEP_ID", "0"}}) == "rank 1");
  CHECK(whoIs({{"SLURM_PROCID", "1"}, {"OMPI_COMM_WORLD_RANK", "5"}, {"PMIX_NAMESPACE", "77"}}) == "rank 5 of job 77");
  CHECK(whoIs({{"RANK", "3"}, {"TORCHELASTIC_RUN_ID", "none"}, {"MASTER_ADDR", "train-0"}, {"MASTER_PORT", "29500"}}) ==
        "rank 3 of job train-0:29500");
  for (const char* rank : {"-1", "3x", "99999999999"}) CHECK(whoIs({{"RANK", rank}, {"PMI_RANK", "4"}}) == "rank 4");
}

TEST_CASE("an identity's text is bounded, from the environment and from the network") {
  stats::Identity identity = stats::identifyByLauncher({{"SLURM_JOB_ID", std::string(5000, '\033')}, {"RANK", "0"}});
  CHECK(identity.describeProcess() == "rank 0 of job " + std::string(64, '?'));
  std::array<std::byte, 1024> space{};
  REQUIRE(base::encodeInto(space, identity) > 0);
  CHECK(base::Reader(space).read<stats::Identity>());
  identity.job += 'x';
  std::vector<std::byte> longer(1024);
  base::Writer{longer}(identity);
  CHECK_FALSE(base::Reader(longer).read<stats::Identity>());
}

}  // namespace
}  // namespace weft::cli
