#include "functional/hosts/step.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <deque>
#include <list>
#include <map>

#include "base/text.h"
#include "base/try.h"
#include "cli/launch/child_process.h"

namespace weft::hosts {
namespace {

using cli::MessageSocket;
using cli::Seconds;
using cli::Stopwatch;

// A letter is the sender's rank, the addressee's rank, and the message.
constexpr std::string_view kLetterFrame = cli::kDataFrame;
// A host's last frame of a step: the failure, a newline, and the output.
constexpr std::string_view kOutcomeFrame = cli::kAbortFrame;
// Lets the other ranks log what they saw of a failure.
constexpr Seconds kGraceAfterFailure{1};
constexpr Seconds kReapInterval{0.01};

class SocketMail final : public functional::Mail {
 public:
  SocketMail(host::Descriptor socket, int rank) : socket_(std::move(socket)), rank_(rank) {}

  void send(int to, std::span<const std::byte> message) override {
    std::string letter{static_cast<char>(rank_), static_cast<char>(to)};
    letter.append(reinterpret_cast<const char*>(message.data()), message.size());
    CHECK_EQ(socket_.send(kLetterFrame, letter), 0);
  }

  void receive(int from, std::span<std::byte> message) override {
    std::deque<std::string>& letters = inbox_[static_cast<char>(from)];
    functional::waitFor("another rank", [&] {
      while (const std::optional<host::Frame> frame = socket_.await(letters.empty() ? Seconds(0.1) : Seconds())) {
        inbox_[frame->payload.at(0)].push_back(frame->payload.substr(2));
      }
      return !letters.empty();
    });
    CHECK_EQ(letters.front().size(), message.size());
    std::memcpy(message.data(), letters.front().data(), message.size());
    letters.pop_front();
  }

 private:
  MessageSocket socket_;
  int rank_;
  std::map<char, std::deque<std::string>> inbox_;  // by sender
};

// The start and the end of a file.
std::string excerptOf(int file) {
  constexpr off_t kHeadBytes = off_t{16} << 10;
  constexpr off_t kTailBytes = off_t{32} << 10;
  const auto read = [&](off_t from, off_t bytes) {
    std::string text(static_cast<size_t>(bytes), '\0');
    text.resize(static_cast<size_t>(std::max<ssize_t>(pread(file, text.data(), text.size(), from), 0)));
    return text;
  };
  const off_t size = lseek(file, 0, SEEK_END);
  if (size <= kHeadBytes + kTailBytes) return read(0, std::max<off_t>(size, 0));
  return base::format("{}\n[{} bytes are left out]\n{}", read(0, kHeadBytes), size - kHeadBytes - kTailBytes,
                      read(size - kTailBytes, kTailBytes));
}

// One host's ranks. Each leads a process group, which holds the aggregators that it starts.
class LocalPart {
 public:
  LocalPart(const Step& step, int host, MessageSocket& other) : step_(step), host_(host), other_(other) {}
  LocalPart(const LocalPart&) = delete;
  LocalPart& operator=(const LocalPart&) = delete;
  ~LocalPart() {
    killAll();
    close(output_);
  }

  Result<Outcomes> run(Seconds limit) {
    for (int rank = host_; rank < step_.ranks; rank += kHosts) {
      if (const Result<void> started = start(rank); !started) noteFailure(started.error().message);
    }
    const Stopwatch waited;
    while (!ranks_.empty() && !other_.end() && !(sinceFailure_ && sinceFailure_->elapsed() > kGraceAfterFailure)) {
      carryMail();
      ranks_.remove_if([this](Process& process) { return reap(process); });
      if (waited.elapsed() > limit) noteFailure(base::format("it did not end within {:.0f} s", limit.count()));
    }
    killAll();

    Outcomes outcomes;
    Outcome& own = outcomes.at(static_cast<size_t>(host_));
    own = {failure_, excerptOf(output_)};
    other_.send(kOutcomeFrame, own.failure + "\n" + own.output);
    while ((!otherOutcome_ || other_.hasOutput()) && !other_.end() && waited.elapsed() < limit + kAnswerMargin) {
      carryMail();
    }
    if (!otherOutcome_) {
      return fail(Status::RemoteError, "the other host {} during {}", other_.end() ? "went away" : "stopped answering",
                  step_.name);
    }
    outcomes.at(static_cast<size_t>(1 - host_)) = *otherOutcome_;
    return outcomes;
  }

 private:
  struct Process {
    int rank;
    pid_t pid;
    MessageSocket socket;
  };

  Result<void> start(int rank) {
    const cli::SocketPair ends = WEFT_TRY(cli::makeSocketPair(SOCK_STREAM));
    const Result<pid_t> pid = cli::forkDependent();
    std::array sockets{cli::adopt(ends[0]), cli::adopt(ends[1])};
    if (WEFT_TRY(pid) != 0) {
      setpgid(*pid, *pid);
      ranks_.push_back({rank, *pid, MessageSocket(std::move(sockets[0]))});
      return {};
    }
    sockets[0].close();
    setpgid(0, 0);
    // If this program is killed, the aggregators end too.
    std::signal(SIGHUP, [](int) { kill(0, SIGKILL); });
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    dup2(output_, STDOUT_FILENO);
    dup2(output_, STDERR_FILENO);
    functional::setOutputRank(rank);
    SocketMail mail(std::move(sockets[1]), rank);
    step_.run(mail, rank);
    std::exit(0);
  }

  // What follows the other host's outcome belongs to the next step.
  void carryMail() {
    std::vector<pollfd> events;
    if (!otherOutcome_) events.push_back(other_.event());
    for (const Process& process : ranks_) {
      if (!process.socket.end()) events.push_back(process.socket.event());
    }
    cli::awaitAny(events, kReapInterval);
    for (Process& process : ranks_) takeLetters(process);
    other_.flush();
    while (!otherOutcome_) {
      const std::optional<host::Frame> frame = other_.receive();
      if (!frame) break;
      const std::string& payload = frame->payload;
      if (frame->tag == kLetterFrame) {
        deliver(payload);
      } else {
        otherOutcome_ = {payload.substr(0, payload.find('\n')), payload.substr(payload.find('\n') + 1)};
        if (!otherOutcome_->failure.empty() && !sinceFailure_) sinceFailure_.emplace();
      }
    }
  }

  void takeLetters(Process& process) {
    process.socket.flush();
    while (const std::optional<host::Frame> frame = process.socket.receive()) {
      if (frame->payload.at(1) % kHosts == host_) {
        deliver(frame->payload);
      } else {
        other_.send(kLetterFrame, frame->payload);
      }
    }
  }

  void deliver(const std::string& letter) {
    for (Process& process : ranks_) {
      if (letter.size() >= 2 && process.rank == letter[1]) process.socket.send(kLetterFrame, letter);
    }
  }

  bool reap(Process& process) {
    siginfo_t ended{};
    if (waitid(P_PID, static_cast<id_t>(process.pid), &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) {
      return false;
    }
    kill(-process.pid, SIGKILL);  // the group's number is ours until its leader is reaped
    waitpid(process.pid, nullptr, 0);
    takeLetters(process);
    if (ended.si_code == CLD_EXITED) {
      if (ended.si_status != 0)
        noteFailure(base::format("rank {} exited with status {}", process.rank, ended.si_status));
    } else if (!step_.killsARank || process.rank == 0 || ended.si_status != SIGKILL) {
      noteFailure(base::format("rank {} died: {}", process.rank, strsignal(ended.si_status)));
    }
    return true;
  }

  // One that is stuck in a driver does not die, and is left behind.
  void killAll() {
    for (const Process& process : ranks_) kill(-process.pid, SIGKILL);
    for (const Stopwatch waited; !ranks_.empty() && waited.elapsed() < kAnswerMargin / 3;) {
      ranks_.remove_if([](const Process& process) { return waitpid(process.pid, nullptr, WNOHANG) != 0; });
      functional::sleepFor(kReapInterval.count());
    }
    ranks_.clear();
  }

  void noteFailure(std::string what) {
    if (failure_.empty()) failure_ = std::move(what);
    if (!sinceFailure_) sinceFailure_.emplace();
  }

  static int openOutput() {
    const int file = memfd_create("output", MFD_CLOEXEC);
    CHECK(file >= 0 && fcntl(file, F_SETFL, O_APPEND) == 0);
    return file;
  }

  const Step& step_;
  int host_;
  MessageSocket& other_;
  int output_ = openOutput();
  std::list<Process> ranks_;
  std::string failure_;
  std::optional<Stopwatch> sinceFailure_;  // on either host
  std::optional<Outcome> otherOutcome_;
};

}  // namespace

Result<Outcomes> runStep(const Step& step, int host, MessageSocket& other, Seconds limit) {
  return LocalPart(step, host, other).run(limit);
}

}  // namespace weft::hosts
