#include "cli/launch/local_ranks.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/try.h"
#include "cli/launch/child_process.h"

namespace weft::cli {
namespace {

constexpr Seconds kGraceAfterFailure{2};
constexpr Seconds kReapInterval{0.01};

// Closes the ends that belong to other ranks, or their deaths would go unnoticed.
Star takeEnds(int rank, std::vector<SocketPair> pairs) {
  Star star{rank, static_cast<int>(pairs.size()) + 1};
  for (int other = 1; other < star.size; ++other) {
    SocketPair& pair = pairs[static_cast<size_t>(other) - 1];
    if (rank == 0) star.channels.emplace(other, std::move(pair.near));
    if (rank == other) star.channels.emplace(0, std::move(pair.far));
  }
  return star;
}

// When one rank fails, all do. So ranks send their errors to the parent, which shows the first.
int runRank(Star star, const StarMain& starMain, const Socket& errors) {
  const auto result = starMain(std::move(star));
  if (result) return EXIT_SUCCESS;
  send(errors.get(), result.error().message.data(), result.error().message.size(), MSG_NOSIGNAL);
  return EXIT_FAILURE;
}

std::string firstError(const Socket& errors) {
  std::array<char, 4096> text{};
  const ssize_t size = recv(errors.get(), text.data(), text.size(), 0);
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() {
    for (const Child& child : running_) kill(child.pid, SIGKILL);
    for (const Child& child : running_) waitpid(child.pid, nullptr, 0);
  }

  void add(int rank, pid_t pid) { running_.push_back({rank, pid}); }

  // The first to end needs no deadline from here, since ranks watch each other and themselves.
  Result<void> wait(Seconds timeout, const Socket& errors) {
    while (!reapOne(0)) std::this_thread::sleep_for(kReapInterval);
    const Stopwatch waited;
    while (!running_.empty() && waited.elapsed() < (failure_.empty() ? timeout : kGraceAfterFailure)) {
      if (!reapOne(WNOHANG)) std::this_thread::sleep_for(kReapInterval);
    }
    for (const std::string& cause : {crash_, firstError(errors), failure_}) {
      if (!cause.empty()) return failure(Status::RemoteError, cause);
    }
    if (!running_.empty()) return fail(Status::RemoteError, "rank {} did not exit", running_.front().rank);
    return {};
  }

 private:
  struct Child {
    int rank;
    pid_t pid;
  };

  bool reapOne(int flags) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, flags);
    const auto child = std::find_if(running_.begin(), running_.end(), [&](const Child& c) { return c.pid == pid; });
    if (child == running_.end()) return false;
    if (WIFSIGNALED(status) && crash_.empty()) {
      crash_ =
          base::format("rank {} died of signal {} ({})", child->rank, WTERMSIG(status), strsignal(WTERMSIG(status)));
    }
    if (status != 0 && failure_.empty()) {
      failure_ = base::format("rank {} exited with status {}", child->rank, WEXITSTATUS(status));
    }
    running_.erase(child);
    return true;
  }

  std::vector<Child> running_;
  std::string crash_;
  std::string failure_;
};

}  // namespace

Result<void> runLocalRanks(int ranks, Seconds timeout, const StarMain& starMain) {
  const SocketPair errors = WEFT_TRY(makeSocketPair(SOCK_DGRAM));
  std::vector<SocketPair> star(static_cast<size_t>(ranks) - 1);
  for (SocketPair& pair : star) pair = WEFT_TRY(makeSocketPair(SOCK_STREAM));

  Children children;
  for (int rank = 0; rank < ranks; ++rank) {
    const pid_t pid = WEFT_TRY(forkDependent());
    if (pid == 0) {
      std::exit(runRank(takeEnds(rank, std::exchange(star, {})), starMain, errors.far));
    }
    children.add(rank, pid);
  }
  star.clear();
  return children.wait(timeout, errors.near);
}

}  // namespace weft::cli
