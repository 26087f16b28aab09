// What `weft stats` sees of real ranks, and what publishing must never cost them.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "functional/collnet/collective.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/scenarios/process.h"
#include "functional/scenarios/scenario.h"
#include "functional/scenarios/stream.h"
#include "functional/stats/reading.h"

namespace weft::functional {
namespace {

// Longer than the plugin waits between two snapshots.
constexpr Seconds kSeveralSnapshots = 0.8;

void checkPrinted(std::string_view arguments, std::string_view pattern, Place place = Place()) {
  shell(text("seen=$(./weft stats ", arguments, R"( 2>&1) || true; printf '%s\n' "$seen"; )",
             R"(printf %s "$seen" | grep -qE ')", pattern, "'"),
        place);
}

// Of the memfd in which the plugin publishes its counters, or -1.
int segmentDescriptor() {
  for (const int descriptor : openDescriptors()) {
    std::array<char, 64> target{};
    const bool read = readlink(text("/proc/self/fd/", descriptor).c_str(), target.data(), target.size() - 1) > 0;
    if (read && contains(target.data(), "memfd:weft-stats")) return descriptor;
  }
  return -1;
}

void countsTrafficAndWaits(Rank& self) {
  setVariable("SLURM_JOB_ID", "77");
  setVariable("RANK", text(self.index()));
  Comm comm = connectRanks(self, 0, 1);
  Transfer(comm, messagesOf({8, 1000, kMiB}, 2)).finish();
  const std::string flow = self.index() == 0 ? ".sent" : ".received";
  const std::string counted = text(flow, " | .messages == 6 and .bytes == ", 2 * (8 + 1000 + kMiB));
  awaitStats(getpid(), text(R"(.job == "77" and .rank == ")", self.index(), R"(" and (.stale | not) and )",
                            "(.devices[0].peers[0] | .comms == 1 and .oldest_send_s == null and ",
                            R"(.oldest_receive_s == null and .rails[0].state == "up" and ()", counted, ") and ",
                            "(.rails[0].sent_bytes > 2097152) == ", self.index() == 0 ? "true" : "false", ")"));
  self.barrier();

  // The tags differ, so both wait.
  {
    const Memory memory(comm, kMiB);
    comm.post(memory.slice(0, kMiB, self.index()));
    awaitStats(getpid(),
               text(".devices[0].peers[0].oldest_", self.index() == 0 ? "send" : "receive", "_s | . > 1 and . < 180"));
    checkPrinted(text("--interval 0.5 --pid ", getpid()), self.index() == 0 ? "1 comm .* send [0-9.]+ s$" : " recv ");
    self.barrier();
  }
  comm.close();
  if (self.index() == 1) {
    sendPid(self);
    waitToBeKilled();
  }
  RankProcess(self, 1).kill();
  awaitStats(getpid(), text(".devices[0] | .peers == [] and (", counted, ")"));
}

void showsAFailover(Rank& self) {
  constexpr int kMbits = 100;
  const Network network(self, rails(self, 2, kMbits));
  Comm comm = connectRanks(self, 0, 1);
  {
    Stream stream(comm);
    stream.awaitFlow();
    if (self.index() == 0) {
      const std::string rails = ".devices[0].peers[0].rails";
      awaitStats(getpid(), text(rails, R"( | length == 2 and all(.state == "up" and .sent_gbit_s > 0.001 and )",
                                ".sent_gbit_s < 0.3 and .round_trip_s > 0 and .round_trip_s < 5)"));
      // On a busy machine a cut may meet nothing in flight.
      waitFor("a cut that loses something", [&] {
        network.cut(1, Fault::Silent);
        awaitStats(getpid(), text(rails, R"( | .[0].state == "up" and .[0].sent_gbit_s > 0 and (.[1] | )",
                                  R"(.nic == "rail1" and .state == "down" and .failovers > 0 and .sent_gbit_s == 0))"));
        checkPrinted(text("--prometheus --pid ", getpid()), R"(^weft_rail_up\{.*nic="rail1".*\} 0$)");
        network.heal(1, Fault::Silent);
        awaitStats(getpid(), text(rails, R"([1].state == "up")"));
        return statsHold(getpid(), text(rails, "[1].retransmissions > 0"));
      });
    }
    self.barrier();
    if (self.index() == 0) {
      network.cut(1, Fault::Silent);
      awaitStats(getpid(), R"(.devices[0].peers[0].rails[1].fault | . == "silent" or . == "flapping")");
      checkPrinted(text("--prometheus --pid ", getpid()), R"(^weft_rail_fault\{.*nic="rail1".*fault="[a-z]+"\} 1$)");
    }
    self.barrier();
  }
  self.barrier();
}

void countsCollectives(Rank& self, int aggregators) {
  Job job(self, aggregators);
  Group group(job, inOrder(2));
  const Plan sum{.bytes = 4096};
  CHECK_OK(stream(group, {sum, sum, {.kind = Kind::AllGather, .bytes = 2048, .bytesPerRank = 1024}}));
  const std::string counted = ".all_reduces == 2 and .all_gathers == 1 and .reduce_scatters == 0 and .bytes == 10240";
  {
    Collective late(group, sum);
    if (self.index() == 0) {
      CHECK_OK(late.start());
      awaitStats(getpid(), text(".collnet.groups[0] | .ranks == 2 and .rank == 0 and .oldest_s > 0.5 and ", counted,
                                " and (.reducers | startswith(\"", job.reducers(), "\"))"));
      for (Aggregator& aggregator : job.aggregators()) {
        awaitStats(
            aggregator.process(),
            text(R"(.role == "aggregator" and .listen == ")", aggregator.address(), R"(" and )",
                 "(.devices[0].peers | length) == 2 and (.collnet.groups[0] | .memory_bytes > 0 and ", counted, ")"));
      }
    }
    self.barrier();
    if (self.index() == 1) CHECK_OK(late.start());
    CHECK_OK(late.wait());
  }
  group.close();
  if (self.index() != 0) return;
  const std::string kept = ".collnet | .groups == [] and .all_reduces == 3";
  awaitStats(aggregators == 0 ? getpid() : job.aggregators().front().process(), kept);
}

void isSeenOnlyByItsUser(Rank& self) {
  const Ring loop(self.net());
  awaitStats(getpid(), "true");
  shell(text("test $(stat -L -c %a /proc/", getpid(), "/fd/", segmentDescriptor(), ") = 600"));
  // Where there is only one user, a user namespace stands in for another.
  shell(text("unset LSAN_OPTIONS; stranger='setpriv --reuid 65534 --regid 65534 --clear-groups'; ",
             "$stranger true 2>/dev/null || stranger='unshare --user'; ", "$stranger ./weft stats --pid ", getpid(),
             " 2>&1 | grep 'only its user and root may'; ",
             "seen=$($stranger ./weft stats --prometheus); echo \"$seen\" | grep -q ^weft_processes; ",
             "! echo \"$seen\" | grep 'pid=\"", getpid(), "\"'"));
}

void keepsChildrenOut(Rank& self) {
  const Ring loop(self.net());
  awaitStats(getpid(), "true");
  const int segment = segmentDescriptor();
  const pid_t child = fork();
  if (child == 0) _exit(fcntl(segment, F_GETFD) < 0 ? 0 : 1);
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  shell("! ls -l /proc/$$/fd | grep weft-stats");
  // As between a vfork and its exec.
  shell(text("exec 9</proc/", getpid(), "/fd/", segmentDescriptor(),
             "; ./weft stats --pid $$ 2>&1 | grep 'no counters'"));
}

void startsAfreshAfterFinalize(Rank& /*self*/) {
  for (int round = 0; round < 2; ++round) {
    CHECK_EQ(segmentDescriptor(), -1);
    const std::unique_ptr<Net> net = startNet(kAbiVersions.back());
    Ring loop(*net);
    circulate(loop, messagesOf({8}));
    awaitStats(getpid(), ".devices[0].sent.messages == 1");
  }
}

void refuseMemfds() {
  std::array<sock_filter, 4> rules{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_memfd_create},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program{rules.size(), rules.data()};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

template <class Obstruct>
void worksWithoutStats(Rank& self, std::string_view cause, Obstruct obstruct) {
  const Log log;
  obstruct();
  Ring loop(self.net());
  waitFor("the plugin to say so", [&] { return !log.infos({"weft stats", cause}).empty(); });
  sleepFor(kSeveralSnapshots);
  circulate(loop);
  CHECK_EQ(log.infos({"weft stats"}).size(), size_t{1});
  // Under v11 the second name of the library needs a memfd too.
  CHECK_EQ(log.warnings().size(), log.warnings({"cannot answer to the name"}).size());
}

void doesWithoutMemfds(Rank& self) { worksWithoutStats(self, "cannot make a memfd", refuseMemfds); }

// Exceeding RLIMIT_FSIZE raises SIGXFSZ, which must not reach the program. The test's own output is a file too.
void doesWithoutFileSize(Rank& self) {
  worksWithoutStats(self, "too large", [] {
    const int discard = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const rlimit none{0, 0};
    CHECK(dup2(discard, STDOUT_FILENO) >= 0 && dup2(discard, STDERR_FILENO) >= 0 &&
          setrlimit(RLIMIT_FSIZE, &none) == 0);
    startNet(kFirstAbiWithFinalize);  // which writes the library's second name into a memfd
  });
}

void sparesAFileThatTookItsNumber(Rank& self) {
  int taken = -1;
  worksWithoutStats(self, "closed their descriptor", [&] {
    const Ring first(self.net());
    const int segment = segmentDescriptor();
    // Just after a snapshot, so that none is half way.
    waitFor("a snapshot", [&] { return lseek(segment, 0, SEEK_END) > 0; });
    CHECK_EQ(ftruncate(segment, 0), 0);
    waitFor("another snapshot", [&] { return lseek(segment, 0, SEEK_END) > 0; });
    taken = dup2(memfd_create("checkpoint", MFD_CLOEXEC), segment);
  });
  self.stopNet();
  CHECK_EQ(lseek(taken, 0, SEEK_END), 0);
}

}  // namespace

void addStatsScenarios(Scenarios& scenarios) {
  addVerdictScenarios(scenarios);
  scenarios.push_back({"stats/failover", 2, Rdma, showsAFailover});
  scenarios.push_back({"stats/traffic", 2, AnyProtocol, countsTrafficAndWaits});
  scenarios.push_back({"stats/embedded", 2, Rdma, [](Rank& self) { countsCollectives(self, 0); }});
  scenarios.push_back({"stats/aggregator", 2, Rdma, [](Rank& self) { countsCollectives(self, 1); }});
  scenarios.push_back({"stats/other-user", 1, Rdma, isSeenOnlyByItsUser});
  scenarios.push_back({"stats/children", 1, Rdma, keepsChildrenOut});
  scenarios.push_back({"stats/finalize", 1, Rdma, startsAfreshAfterFinalize});
  scenarios.push_back({"stats/no-memfd", 1, Rdma, doesWithoutMemfds});
  scenarios.push_back({"stats/no-file-size", 1, Rdma, doesWithoutFileSize});
  scenarios.push_back({"stats/descriptor-taken", 1, Rdma, sparesAFileThatTookItsNumber});
}

}  // namespace weft::functional
