#include "cli/stats/gathering.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/text.h"
#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/launch/rendezvous.h"
#include "cli/numbers.h"
#include "cli/stats/process_scan.h"

namespace weft::cli {
namespace {

constexpr size_t kLargestReport = size_t{1} << 30;
constexpr size_t kBytesPerFrame = size_t{512} * 1024;

Result<std::string> readReportFile(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      std::fopen(path == "-" ? "/dev/stdin" : path.c_str(), "re"), std::fclose);
  if (!file) {
    return fail(Status::InvalidArgument,
                "{}. --job takes files of `weft stats --json`, or nothing; it judges every job that it finds",
                base::explainErrno(errno));
  }
  std::string text;
  std::array<char, 65536> chunk{};
  while (std::feof(file.get()) == 0) {
    const std::string_view piece(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get()) != 0) return failure(Status::InvalidArgument, base::explainErrno(errno));
    if (piece.find('\0') != std::string_view::npos) return fail(Status::InvalidArgument, "it is not UTF-8 text");
    if (text.append(piece).size() > kLargestReport) return fail(Status::InvalidArgument, "it is larger than 1 GiB");
  }
  return text;
}

// A host that is down often leaves an empty file or an error message, and the other files still tell what it did.
Result<Observations> readFiles(const std::vector<std::string>& paths) {
  Observations seen;
  for (const std::string& path : paths) {
    const std::string name = base::printable(path);
    const std::string text = WEFT_TRY(withContext(name, readReportFile(path)));
    if (const Result<void> read = withContext(name, readStatsJson(text, seen)); !read) {
      seen.warnings.push_back(read.error().message);
    }
  }
  if (seen.hosts.empty()) return failure(Status::InvalidArgument, listOfSome(seen.warnings));
  return seen;
}

Result<std::string> reportOnThisHost(Seconds interval) {
  const StatsReport earlier = WEFT_TRY(scanProcesses(std::nullopt));
  return toJson(WEFT_TRY(scanAgainAfter(interval, earlier, std::nullopt)), true);
}

// An empty frame ends the report, and rank 0 hangs up once it has read that.
Result<void> sendReport(MessageSocket& socket, std::string_view text, Seconds timeout) {
  for (size_t at = 0; at < text.size(); at += kBytesPerFrame) socket.queue(kDataFrame, text.substr(at, kBytesPerFrame));
  socket.queue(kDataFrame);
  socket.await(timeout);
  if (!socket.hasOutput()) return {};
  return fail(Status::RemoteError, "rank 0 did not take this host's counters within {} s (--timeout)", timeout.count());
}

Result<std::string> receiveReport(MessageSocket socket, const Stopwatch& waited, Seconds timeout) {
  std::string text;
  while (text.size() <= kLargestReport) {
    // What has been sent takes a moment to read, even after a silent host has used up the time.
    const std::optional<host::Frame> frame = socket.await(std::max(timeout - waited.elapsed(), Seconds(0.5)));
    if (!frame || frame->tag != kDataFrame) break;
    if (frame->payload.empty()) return text;
    text += frame->payload;
  }
  return fail(Status::RemoteError, "it has failed or gone silent");
}

void receiveReports(JobSockets& job, Seconds timeout, Observations& seen) {
  std::vector<std::string> absent;
  const Stopwatch waited;
  for (int task = 1; task < job.size; ++task) {
    auto socket = job.sockets.extract(task);
    if (!socket) {
      absent.push_back(std::to_string(task));
      continue;
    }
    const Result<std::string> text = receiveReport(std::move(socket.mapped()), waited, timeout);
    const Result<void> read = text ? readStatsJson(*text, seen) : failure(text.error());
    if (!read) seen.warnings.push_back(base::format("task {} of this command: {}", task, read.error().message));
  }
  if (absent.empty()) return;
  seen.warnings.push_back(base::format("these tasks of this command did not turn up within {} s (--timeout): {}",
                                       timeout.count(), listOfSome(absent)));
}

}  // namespace

Result<std::optional<Observations>> gatherObservations(const StatsOptions& options) {
  if (!options.files.empty()) return std::optional(WEFT_TRY(readFiles(options.files)));
  const Seconds timeout = options.launch.timeout;
  const Placement placement = WEFT_TRY(findPlacement(options.launch, variable));
  JobSockets job{0, 1};
  if (const auto* member = std::get_if<JobMember>(&placement)) {
    raiseDescriptorLimit();
    job = WEFT_TRY(connectRanks(*member, timeout, MissingRanks::AreLeftOut));
  }
  // All hosts look at the same time, or their waits could not be compared.
  if (job.rank == 0) {
    for (auto& [task, socket] : job.sockets) socket.send(kDataFrame);
  } else if (!job.sockets.at(0).await(2 * timeout)) {
    return fail(Status::RemoteError, "rank 0 of this command has failed or gone silent");
  }
  const std::string own = WEFT_TRY(reportOnThisHost(options.intervalOrDefault()));
  if (job.rank != 0) {
    WEFT_TRY(sendReport(job.sockets.at(0), own, 2 * timeout));
    return std::optional<Observations>();
  }
  Observations seen;
  WEFT_TRY(readStatsJson(own, seen));
  receiveReports(job, timeout, seen);
  return std::optional(std::move(seen));
}

}  // namespace weft::cli
