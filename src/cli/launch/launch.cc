#include "cli/launch/launch.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/try.h"
#include "cli/environment.h"
#include "cli/launch/child_process.h"

namespace weft::cli {
namespace {

constexpr Seconds kGraceAfterFailure{2};
constexpr Seconds kReapInterval{0.01};
constexpr int kNoRank = -1;

// pairs[i] joins rank 0 to rank i + 1. The ends of other ranks are closed, or their deaths would go unnoticed.
JobSockets takeEnds(int rank, const std::vector<SocketPair>& pairs) {
  JobSockets job{rank, 1};
  for (const SocketPair& pair : pairs) {
    const int other = job.size++;
    std::array ends{adopt(pair[0]), adopt(pair[1])};
    if (rank == 0) job.sockets.emplace(other, std::move(ends[0]));
    if (rank == other) job.sockets.emplace(0, std::move(ends[1]));
  }
  return job;
}

// Ranks that are child processes of this one.
class LocalRanks {
 public:
  ~LocalRanks() {
    for (const auto& [pid, rank] : running_) kill(pid, SIGKILL);
    for (const auto& [pid, rank] : running_) waitpid(pid, nullptr, 0);
  }

  Result<Outcome> run(int ranks, Seconds timeout, const SocketsMain& rankMain) {
    // When one rank fails, all do. So the ranks send their errors to the parent, which shows only the first.
    const SocketPair errors = WEFT_TRY(makeSocketPair(SOCK_DGRAM));
    std::vector<SocketPair> pairs(static_cast<size_t>(ranks) - 1);
    for (SocketPair& pair : pairs) pair = WEFT_TRY(makeSocketPair(SOCK_STREAM));
    for (int rank = 0; rank < ranks; ++rank) {
      const pid_t pid = WEFT_TRY(forkDependent());
      if (pid == 0) {
        const Result<Outcome> result = rankMain(takeEnds(rank, pairs));
        if (!result) send(errors[1], result.error().message.data(), result.error().message.size(), MSG_NOSIGNAL);
        std::exit(result ? static_cast<int>(*result) : EXIT_FAILURE);
      }
      running_[pid] = rank;
    }
    takeEnds(kNoRank, pairs);
    const std::array errorEnds{adopt(errors[0]), adopt(errors[1])};
    return wait(timeout, errorEnds[0]);
  }

 private:
  // The wait for the first exit needs no deadline, since the ranks have timeouts and a watchdog of their own.
  Result<Outcome> wait(Seconds timeout, const host::Descriptor& errors) {
    while (!reapOne(0)) std::this_thread::sleep_for(kReapInterval);
    const Stopwatch waited;
    while (!running_.empty() && waited.elapsed() < (failure_.empty() ? timeout : kGraceAfterFailure)) {
      if (!reapOne(WNOHANG)) std::this_thread::sleep_for(kReapInterval);
    }
    std::string firstError(4096, '\0');
    firstError.resize(
        static_cast<size_t>(std::max<ssize_t>(recv(errors.get(), firstError.data(), firstError.size(), 0), 0)));
    for (const std::string& cause : {crash_, firstError, failure_}) {
      if (!cause.empty()) return failure(Status::RemoteError, cause);
    }
    if (!running_.empty()) return fail(Status::RemoteError, "rank {} did not exit", running_.begin()->second);
    return outcome_;
  }

  bool reapOne(int flags) {
    int status = 0;
    const auto child = running_.extract(waitpid(-1, &status, flags));
    if (!child) return false;
    const int rank = child.mapped();
    if (WIFSIGNALED(status) && crash_.empty()) {
      crash_ = base::format("rank {} died of signal {} ({})", rank, WTERMSIG(status), strsignal(WTERMSIG(status)));
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == static_cast<int>(Outcome::Degraded)) {
      outcome_ = Outcome::Degraded;
    } else if (status != 0 && failure_.empty()) {
      failure_ = base::format("rank {} exited with status {}", rank, WEXITSTATUS(status));
    }
    return true;
  }

  std::map<pid_t, int> running_;  // ranks, by process id
  std::string crash_;
  std::string failure_;
  Outcome outcome_ = Outcome::Success;
};

}  // namespace

Result<Outcome> launchWithSockets(const LaunchOptions& options, MissingRanks ifMissing, const SocketsMain& rankMain) {
  const Placement placement = WEFT_TRY(findPlacement(options, variable));
  if (const auto* local = std::get_if<LocalJob>(&placement)) {
    preferLoopback();
    return LocalRanks().run(local->ranks, options.timeout, rankMain);
  }
  return rankMain(WEFT_TRY(connectRanks(std::get<JobMember>(placement), options.timeout, ifMissing)));
}

Result<void> launch(const LaunchOptions& options, const std::function<Result<void>(RankGroup&)>& rankMain) {
  const auto inGroup = [&](JobSockets job) -> Result<Outcome> {
    RankGroup group(std::move(job), options.timeout);
    Result<void> result = rankMain(group);
    if (result) result = group.barrier();
    if (!result) result = failure(group.abort(result.error()));
    group.leave();
    WEFT_TRY(result);
    return Outcome::Success;
  };
  WEFT_TRY(launchWithSockets(options, MissingRanks::FailTheRun, inGroup));
  return {};
}

}  // namespace weft::cli
