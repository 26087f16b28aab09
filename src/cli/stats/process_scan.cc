// Root reads what any user's process holds, so nothing here trusts a descriptor or its content.
#include "cli/stats/process_scan.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <thread>

#include "base/file.h"
#include "base/try.h"
#include "cli/clock.h"
#include "cli/numbers.h"
#include "host/descriptor.h"
#include "stats/segment.h"

namespace weft::cli {
namespace {

constexpr int kMostCopies = 16;
constexpr int kReadAttempts = 20;
constexpr std::chrono::milliseconds kPauseBeforeRereading{5};
constexpr size_t kLongestCommandLine = 1024;

// The entries of a folder that are numbers, in ascending order.
Result<std::vector<int>> numbersIn(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::optional<uint64_t> number = parseUnsigned(entry->path().filename().native());
    if (number && *number <= INT_MAX) numbers.push_back(static_cast<int>(*number));
  }
  if (error) return failure(Status::SystemError, error.message());
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

bool isSegmentLink(const std::string& link, std::error_code& error) {
  static const std::string kTarget = base::format("/memfd:{} (deleted)", stats::kSegmentName);
  return std::filesystem::read_symlink(link, error).native() == kTarget;
}

// The process may replace its descriptor at any time. So the file is held with O_PATH, which has no side effects, and
// is checked again before it is opened for reading.
host::Descriptor openSegment(const std::string& link) {
  const auto pinned = host::Descriptor::open([&] { return open(link.c_str(), O_PATH | O_CLOEXEC); });
  const std::string ours = base::format("/proc/self/fd/{}", pinned.get());
  std::error_code error;
  if (!isSegmentLink(ours, error) || !std::filesystem::is_regular_file(ours, error)) return {};
  return host::Descriptor::open([&] { return open(ours.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC); });
}

// Empty if nothing has been published yet.
Result<std::optional<stats::Snapshot>> readSegment(int segment) {
  for (int attempt = 1;; ++attempt) {
    const off_t size = lseek(segment, 0, SEEK_END);
    if (size <= 0) return std::optional<stats::Snapshot>();
    std::vector<std::byte> bytes(std::min(static_cast<size_t>(size), stats::kMaxSegmentBytes));
    bytes.resize(static_cast<size_t>(std::max<ssize_t>(pread(segment, bytes.data(), bytes.size(), 0), 0)));
    Result<stats::Snapshot> snapshot = stats::decodeSegment(bytes);
    if (snapshot) return std::optional(*std::move(snapshot));
    if (snapshot.error().status != Status::RemoteError || attempt == kReadAttempts) return failure(snapshot.error());
    std::this_thread::sleep_for(kPauseBeforeRereading);
  }
}

// In a container, a process has another id than the one that the host sees.
uint64_t pidInOwnNamespace(int pid) {
  constexpr std::string_view kField = "NSpid:";
  const std::string status = base::readFile(base::format("/proc/{}/status", pid));
  for (const std::string_view line : base::split(status, '\n')) {
    if (line.starts_with(kField)) return parseUnsigned(base::split(line, '\t').back()).value_or(0);
  }
  return static_cast<uint64_t>(pid);
}

std::string ownerOf(int segment) {
  struct stat status {};
  if (fstat(segment, &status) != 0) return {};
  const passwd* user = getpwuid(status.st_uid);
  return user != nullptr ? user->pw_name : std::to_string(status.st_uid);
}

WatchedProcess describeProcess(int pid, int segment, stats::Snapshot snapshot) {
  WatchedProcess process;
  process.pid = pid;
  process.user = ownerOf(segment);
  process.command = base::readFile(base::format("/proc/{}/comm", pid));
  if (process.command.ends_with('\n')) process.command.pop_back();
  std::string words = base::readFile(base::format("/proc/{}/cmdline", pid)).substr(0, kLongestCommandLine);
  std::replace(words.begin(), words.end(), '\0', ' ');
  process.commandLine = base::trim(words);
  const auto now = static_cast<stats::Nanoseconds>(std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
  process.age = now - std::min(now, snapshot.takenAt);
  process.now = std::move(snapshot);
  return process;
}

Result<void> scanProcess(int pid, StatsReport& report) {
  const std::string folder = base::format("/proc/{}/fd/", pid);
  int segments = 0;
  int copies = 0;
  const std::vector<int> descriptors = WEFT_TRY(numbersIn(folder));
  for (const int descriptor : descriptors) {
    const std::string link = folder + std::to_string(descriptor);
    std::error_code error;
    const bool isSegment = isSegmentLink(link, error);
    if (error == std::errc::permission_denied) return failure(Status::SystemError, error.message());
    const host::Descriptor segment = isSegment ? openSegment(link) : host::Descriptor();
    if (!segment) continue;
    if (++segments > kMostCopies) break;
    Result<std::optional<stats::Snapshot>> snapshot = readSegment(segment.get());
    if (!snapshot) {
      report.warnings.push_back(base::format("process {} is left out: {}", pid, snapshot.error().message));
    } else if (*snapshot &&
               (*snapshot)->pid == pidInOwnNamespace(pid)) {  // a forked child holds its parent's memfd too
      report.processes.emplace_back(describeProcess(pid, segment.get(), std::move(**snapshot))).copy = copies++;
    }
  }
  return {};
}

Result<void> scanNamedProcess(int pid, StatsReport& report) {
  if (access(base::format("/proc/{}", pid).c_str(), F_OK) != 0) {
    return fail(Status::InvalidArgument, "there is no process {}", pid);
  }
  if (const Result<void> visited = scanProcess(pid, report); !visited) {
    return fail(Status::SystemError, "cannot look into process {}: {}; only its user and root may", pid,
                visited.error().message);
  }
  if (!report.processes.empty()) return {};
  if (!report.warnings.empty()) return failure(Status::InvalidUsage, report.warnings.front());
  return fail(Status::InvalidUsage, "process {} has no counters: it does not use Weft, or has not connected yet", pid);
}

}  // namespace

Result<StatsReport> scanProcesses(std::optional<int> onlyPid) {
  if (access("/proc/self/fd", R_OK) != 0) {
    return fail(Status::SystemError, "jobs are found through /proc, which cannot be read: {}",
                base::explainErrno(errno));
  }
  StatsReport report;
  if (onlyPid) {
    WEFT_TRY(scanNamedProcess(*onlyPid, report));
  } else {
    const std::vector<int> pids = WEFT_TRY(numbersIn("/proc"));
    for (const int pid : pids) static_cast<void>(scanProcess(pid, report));  // it has ended, or is another user's
  }
  report.compareWith({});
  return report;
}

}  // namespace weft::cli
