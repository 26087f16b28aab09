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
#include "cli/environment.h"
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

// The kubelet names a pod's cgroup "pod" and the UID, in which systemd has underscores for the hyphens.
std::string podUidOf(int pid) {
  constexpr std::string_view kPrefix = "pod";
  constexpr size_t kUidLength = 36;
  std::string groups = base::readFile(base::format("/proc/{}/cgroup", pid));
  std::ranges::replace(groups, '_', '-');
  for (size_t at = groups.find(kPrefix); at != std::string::npos; at = groups.find(kPrefix, at + 1)) {
    std::string uid = groups.substr(at + kPrefix.size(), kUidLength);
    if (uid.size() == kUidLength && uid.find_first_not_of("0123456789abcdef-") == std::string::npos) return uid;
  }
  return {};
}

// A kernel thread or a zombie has no descriptors, and anyone may read that much.
bool isLivingProgram(int pid) {
  return base::readFile(base::format("/proc/{}/status", pid)).find("\nVmSize:") != std::string::npos;
}

// Anyone may read the names of threads, too.
bool hasThreadOfWeft(int pid) {
  const std::string folder = base::format("/proc/{}/task", pid);
  return std::ranges::any_of(numbersIn(folder).value_or(std::vector<int>()), [&](int thread) {
    const std::string name = base::readFile(base::format("{}/{}/comm", folder, thread));
    return name == "weft-background\n" || name == "weft-admit\n";
  });
}

std::string findLimitOfView() {
  constexpr ino_t kHostsPidNamespace = 0xEFFFFFFC;  // the kernel's PROC_PID_INIT_INO
  struct stat status {};
  if (stat("/proc/1", &status) != 0) return "/proc hides other users' processes (hidepid)";
  if (stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == kHostsPidNamespace) return {};
  return "only this container's processes are visible; for a whole host, run it there or with hostPID";
}

WatchedProcess describeProcess(int pid, int segment, stats::Snapshot snapshot) {
  WatchedProcess process;
  process.pid = pid;
  process.user = ownerOf(segment);
  process.podUid = podUidOf(pid);
  process.command = base::readFile(base::format("/proc/{}/comm", pid));
  if (process.command.ends_with('\n')) process.command.pop_back();
  std::string words = base::readFile(base::format("/proc/{}/cmdline", pid)).substr(0, kLongestCommandLine);
  std::replace(words.begin(), words.end(), '\0', ' ');
  process.commandLine = base::trim(words);
  const auto now = stats::nanoseconds(Clock::now().time_since_epoch());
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
    if (!isSegment) continue;
    const host::Descriptor segment = openSegment(link);
    if (!segment && isSegmentLink(link, error)) return failure(Status::SystemError, "its counters cannot be opened");
    if (!segment) continue;
    if (++segments > kMostCopies) break;
    Result<std::optional<stats::Snapshot>> snapshot = readSegment(segment.get());
    if (!snapshot) {
      report.warnings.push_back(base::format("process {} is left out: {}", pid, snapshot.error().message));
      ++report.unreadable;
      ++report.unreadableWithWeft;
    } else if (*snapshot &&
               (*snapshot)->identity.pid == pidInOwnNamespace(pid)) {  // a forked child holds its parent's memfd too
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

Result<void> scanAll(StatsReport& report) {
  std::vector<std::string> withWeft;
  const std::vector<int> pids = WEFT_TRY(numbersIn("/proc"));
  for (const int pid : pids) {
    if (scanProcess(pid, report) || !isLivingProgram(pid)) continue;
    ++report.unreadable;
    if (hasThreadOfWeft(pid)) withWeft.push_back(std::to_string(pid));
  }
  report.limitOfView = findLimitOfView();
  report.unreadableWithWeft += withWeft.size();
  if (withWeft.empty()) return {};
  report.warnings.push_back(base::format(
      "{} process{} Weft could not be read (pid {}); run as {}", withWeft.size(),
      withWeft.size() == 1 ? " that uses" : "es that use", listOfSome(withWeft),
      geteuid() == 0 ? "root of the host, with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH" : "the job's user, or as root"));
  return {};
}

}  // namespace

Result<StatsReport> scanProcesses(std::optional<int> onlyPid) {
  if (access("/proc/self/fd", R_OK) != 0) {
    return fail(Status::SystemError, "jobs are found through /proc, which cannot be read: {}",
                base::explainErrno(errno));
  }
  StatsReport report;
  report.host = hostName();
  WEFT_TRY(onlyPid ? scanNamedProcess(*onlyPid, report) : scanAll(report));
  report.compareWith({});
  return report;
}

Result<StatsReport> scanAgainAfter(Seconds interval, const StatsReport& earlier, std::optional<int> onlyPid) {
  std::this_thread::sleep_for(interval);
  StatsReport report = WEFT_TRY(scanProcesses(onlyPid));
  report.compareWith(earlier);
  return report;
}

}  // namespace weft::cli
