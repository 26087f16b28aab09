#include "cli/launch/child_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/try.h"
#include "cli/console.h"

namespace weft::cli {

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

Result<SocketPair> makeSocketPair(int type) {
  SocketPair ends{};
  if (socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) == 0) return ends;
  return fail(Status::SystemError, "cannot connect local processes: {}", base::explainErrno(errno));
}

host::Descriptor adopt(int descriptor) {
  return host::Descriptor::open([=] { return descriptor; });
}

Result<std::unique_ptr<ChildProcess>> ChildProcess::start(const std::function<Result<void>(MessageSocket&)>& body) {
  const SocketPair ends = WEFT_TRY(makeSocketPair(SOCK_STREAM));
  const Result<pid_t> pid = forkDependent();
  host::Descriptor parentsEnd = adopt(ends[0]);
  MessageSocket childsEnd(adopt(ends[1]));
  if (WEFT_TRY(pid) != 0) return std::make_unique<ChildProcess>(*pid, std::move(parentsEnd));
  parentsEnd.close();
  const Result<void> result = body(childsEnd);
  if (!result) printError(result.error().message);
  _exit(result ? EXIT_SUCCESS : EXIT_FAILURE);
}

ChildProcess::~ChildProcess() {
  if (waitpid(pid_, nullptr, WNOHANG) != 0) return;  // once reaped, its id may be another's
  kill(pid_, SIGKILL);
  constexpr Seconds kExitTimeout{1};  // a process that is stuck in a driver does not die of SIGKILL
  const Stopwatch waited;
  while (waitpid(pid_, nullptr, WNOHANG) == 0 && waited.elapsed() < kExitTimeout) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace weft::cli
