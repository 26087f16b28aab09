// Runs scenarios side by side. Each gets a process group: a supervisor in new namespaces, and the ranks that it forks.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "efa/control.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

// One slot for each pair of ranks, in memory that they inherit. It takes no descriptors, which some cases count.
class SharedMail final : public Mail {
 public:
  explicit SharedMail(int ranks) : ranks_(static_cast<size_t>(ranks)) {
    void* memory =
        mmap(nullptr, ranks_ * ranks_ * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    slots_ = static_cast<Slot*>(memory);
  }

  void becomeRank(int rank) { self_ = rank; }

  void send(int to, std::span<const std::byte> message) override {
    Slot& slot = slotOf(self_, to);
    waitFor("another rank to take a message", [&] { return !slot.full; });
    std::copy(message.begin(), message.end(), slot.bytes.begin());
    slot.full = true;
  }

  void receive(int from, std::span<std::byte> message) override {
    Slot& slot = slotOf(from, self_);
    waitFor("another rank", [&] { return slot.full.load(); });
    std::copy_n(slot.bytes.begin(), message.size(), message.begin());
    slot.full = false;
  }

 private:
  struct Slot {
    std::atomic<bool> full;
    std::array<std::byte, kMaxBytes> bytes;
  };

  Slot& slotOf(int from, int to) { return slots_[static_cast<size_t>(from) * ranks_ + static_cast<size_t>(to)]; }

  size_t ranks_;
  Slot* slots_;
  int self_ = 0;
};

struct ModeSettings {
  Mode mode;
  const char* suffix;
  const char* protocol;
  const char* workers;
};

constexpr std::array kModes = {
    ModeSettings{Untouched, "", nullptr, nullptr},
    ModeSettings{Rdma, "/rdma", "rdma", "0"},
    ModeSettings{Workers, "/workers", "rdma", "2"},
    ModeSettings{SendRecv, "/sendrecv", "sendrecv", nullptr},
};

struct Run {
  std::string name;
  const Scenario* scenario;
  ModeSettings settings;
  int abi;
  pid_t supervisor = 0;
  int output = -1;
  Seconds start = 0;
  bool isAlone = false;
};

struct Tally {
  int failed = 0;
  int skipped = 0;
  std::vector<Run> toRunAlone;
};

bool exitedWith(int waitStatus, int code) { return WIFEXITED(waitStatus) && WEXITSTATUS(waitStatus) == code; }

pid_t forkBoundToParent() {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  return child;
}

void applySettings(const ModeSettings& settings) {
  for (const char* name :
       {"WEFT_NICS", "WEFT_PROTOCOL", "WEFT_WORKERS", "WEFT_PACKING", "WEFT_ONE_SIDED", "WEFT_PEER_TIMEOUT",
        "WEFT_COLLNET", "WEFT_AGGREGATORS", "WEFT_TOKEN", "WEFT_TOKEN_FILE", "NCCL_PROTO", "NCCL_SOCKET_IFNAME",
        "NCCL_SOCKET_FAMILY", "NCCL_NET", "NCCL_DEBUG", "NCCL_TUNER_PLUGIN", "NCCL_SYM_GIN_KERNELS_ENABLE"}) {
    unsetenv(name);
  }
  if (settings.protocol != nullptr) setVariable("WEFT_PROTOCOL", settings.protocol);
  if (settings.workers != nullptr) setVariable("WEFT_WORKERS", settings.workers);
}

[[noreturn]] void beRank(const Run& run, SharedMail& mail, int index) {
  setOutputRank(index);
  mail.becomeRank(index);
  {
    Rank self(mail, index, run.scenario->ranks, run.abi);
    run.scenario->run(self);
  }
  std::exit(0);
}

[[noreturn]] void supervise(const Run& run) {
  setpgid(0, 0);
  dup2(run.output, STDOUT_FILENO);
  dup2(run.output, STDERR_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  isolateNetwork();
  applySettings(run.settings);
  if (efa::emulator() != nullptr) efa::emulator()->startFabric();

  SharedMail mail(run.scenario->ranks);
  pid_t first = 0;
  for (int index = 0; index < run.scenario->ranks; ++index) {
    const pid_t rank = forkBoundToParent();
    if (rank == 0) beRank(run, mail, index);
    if (index == 0) first = rank;
  }
  // If the program is interrupted, what the ranks have started ends too.
  std::signal(SIGHUP, [](int) { kill(0, SIGKILL); });
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  if (run.scenario->load != Load::OnRequest) alarm(static_cast<unsigned>(4 * kPatience));  // for a call that blocks
  int status = 0;
  for (pid_t rank = 0; (rank = wait(&status)) > 0;) {
    const bool killedByTest = rank != first && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (status == 0 || killedByTest) continue;
    if (exitedWith(status, kSkippedStatus) || exitedWith(status, kRunAloneStatus)) _exit(WEXITSTATUS(status));
    fail(WIFSIGNALED(status) ? text("a rank died: ", strsignal(WTERMSIG(status))) : "a rank failed");
  }
  _exit(0);
}

void start(Run& run) {
  run.output = memfd_create("output", 0);
  CHECK(run.output >= 0 && fcntl(run.output, F_SETFL, O_APPEND) == 0);
  run.start = now();
  std::fflush(stdout);
  run.supervisor = forkBoundToParent();
  if (run.supervisor == 0) supervise(run);
}

void showOutput(const Run& run, bool everything) {
  std::FILE* file = fdopen(run.output, "r");
  std::rewind(file);
  for (std::array<char, 4096> line{}; std::fgets(line.data(), line.size(), file) != nullptr;) {
    if (everything || std::string_view(line.data()).starts_with(kNoteMark)) std::fputs(line.data(), stdout);
  }
  std::fclose(file);
}

// Waits for any run to end, reports it and returns it.
const Run& collect(const std::vector<Run>& runs, const Options& options, Tally& tally) {
  siginfo_t ended{};
  CHECK_EQ(waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT), 0);
  kill(-ended.si_pid, SIGKILL);  // whatever it left behind; the group's number is ours until the supervisor is reaped
  int status = 0;
  waitpid(ended.si_pid, &status, 0);
  const Run& run =
      *std::find_if(runs.rbegin(), runs.rend(), [&](const Run& other) { return other.supervisor == ended.si_pid; });
  const bool isUndecided = exitedWith(status, kRunAloneStatus) && !run.isAlone;
  const bool failed = status != 0 && !exitedWith(status, kSkippedStatus) && !isUndecided;
  const char* outcome = status == 0 ? "passed" : isUndecided ? "UNDECIDED (to be run alone)" : "SKIPPED";
  if (failed) outcome = WIFSIGNALED(status) ? "FAILED (hung)" : "FAILED";
  std::puts(text(outcome, " ", run.name, " on v", run.abi, " in ", now() - run.start, " s").c_str());
  showOutput(run, failed || isUndecided || options.verbose);
  std::fflush(stdout);
  if (isUndecided) {
    tally.toRunAlone.push_back(run);
  } else if (status != 0) {
    ++(failed ? tally.failed : tally.skipped);
  }
  return run;
}

int weightOf(const Run& run, const Options& options) {
  if (run.scenario->load == Load::OnRequest) return options.jobs;
  return run.scenario->load == Load::Heavy ? (options.jobs + 2) / 3 : 1;
}

// Returns the exit status.
int runAll(std::vector<Run>& runs, const Options& options) {
  Tally tally;
  int load = 0;
  for (Run& run : runs) {
    run.isAlone = runs.size() == 1 || weightOf(run, options) == options.jobs;
    while (load + weightOf(run, options) > options.jobs) load -= weightOf(collect(runs, options, tally), options);
    start(run);
    load += weightOf(run, options);
  }
  while (load > 0) load -= weightOf(collect(runs, options, tally), options);
  for (const Run& undecided : std::exchange(tally.toRunAlone, {})) {
    std::vector<Run> alone{undecided};
    alone[0].isAlone = true;
    start(alone[0]);
    collect(alone, options, tally);
  }
  std::puts(text(tally.failed, " of ", runs.size(), " scenarios failed, and ", tally.skipped, " were skipped").c_str());
  if (tally.failed > 0) return 1;
  return tally.skipped > 0 ? kSkippedStatus : 0;
}

// The ABI versions take turns.
std::vector<Run> selectRuns(const Scenarios& scenarios, const Options& options) {
  std::vector<Run> runs;
  std::vector<std::string> names;
  size_t turn = 0;
  for (const Scenario& scenario : scenarios) {
    for (const ModeSettings& settings : kModes) {
      if ((scenario.modes & settings.mode) == 0) continue;
      const int abi = options.abi != 0 ? options.abi : kAbiVersions[turn++ % kAbiVersions.size()];
      const std::string name = scenario.name + settings.suffix;
      names.push_back(name);
      const bool allowed = scenario.load != Load::OnRequest || options.list || !options.patterns.empty();
      if (allowed && options.selects(name))
        runs.push_back({name, &scenario, settings, scenario.abi != 0 ? scenario.abi : abi});
    }
  }
  options.checkEachPatternMatches(names);
  if (runs.empty()) fail("no scenario has such a name");
  return runs;
}

}  // namespace
}  // namespace weft::functional

int main(int argc, char** argv) {
  using namespace weft::functional;
  const Options options = parseOptions({argv, static_cast<size_t>(argc)});
  Scenarios scenarios;
  for (const auto add : {addHygieneScenarios,
                         addInProcessScenarios,
                         addTrustScenarios,
                         addRailScenarios,
                         addStartupScenarios,
                         addDropInScenarios,
                         addFailoverScenarios,
                         addNoHangScenarios,
                         addAbortScenarios,
                         addCollNetLossScenarios,
                         addCollNetConnectScenarios,
                         addCollNetFaultScenarios,
                         addCollNetSharingScenarios,
                         addCollNetResultScenarios,
                         addCollNetTuningScenarios,
                         addStatsScenarios,
                         addGpuScenarios,
                         addDefaultsScenarios,
                         addDeliveryScenarios,
                         addWayScenarios}) {
    add(scenarios);
  }
  for (const auto add : {addPackingScenarios, addPileUpScenarios, addFaultyRailScenarios, addLastRailScenarios,
                         addMisplacedWriteScenarios, addSoundRailScenarios, addSoakScenarios, addEfaScenarios,
                         addOneSidedFaultScenarios, addOneSidedLifetimeScenarios, addStagedWindowScenarios})
    add(scenarios);
  std::vector<Run> runs = selectRuns(scenarios, options);
  if (!options.list) return runAll(runs, options);
  for (const Run& run : runs) std::puts(run.name.c_str());
  return 0;
}
