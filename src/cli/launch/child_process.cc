#include "cli/launch/child_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/try.h"
#include "cli/clock.h"
#include "cli/console.h"

namespace weft::cli {
namespace {

// A process that is stuck in a driver does not die of SIGKILL.
constexpr Seconds kPatienceWithTheDying{1};

}  // namespace

Result<pid_t> forkDependent() {
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // if inherited as ignored, it would discard the exit statuses
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return fail(Status::SystemError, "cannot start a process: {}", base::explainErrno(errno));
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(EXIT_FAILURE);
  }
  return pid;
}

Result<ChildProcess> ChildProcess::start(const std::function<Result<void>()>& body) {
  const pid_t pid = WEFT_TRY(forkDependent());
  if (pid != 0) return ChildProcess(pid);
  const Result<void> result = body();
  if (!result) printError(result.error().message);
  _exit(result ? EXIT_SUCCESS : EXIT_FAILURE);
}

ChildProcess::~ChildProcess() {
  if (pid_ == 0 || waitpid(pid_, nullptr, WNOHANG) != 0) return;  // once reaped, its id may be another's
  kill(pid_, SIGKILL);
  const Stopwatch waited;
  while (waitpid(pid_, nullptr, WNOHANG) == 0 && waited.elapsed() < kPatienceWithTheDying) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace weft::cli
