#include "cli/launch/rank_group.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdlib>

#include "base/try.h"

namespace weft::cli {
namespace {

constexpr Seconds kCloseTimeout{1};
constexpr Seconds kWatchdogMargin{5};  // so that the deadlines that can name a cause expire first

Seconds heartbeatInterval(Seconds timeout) { return std::min(timeout / 4, Seconds(1)); }

// A plugin may block in a call that must not, and then no deadline is checked. SIGALRM ends such a process.
extern "C" void endStuckProcess(int /*signal*/) {
  constexpr std::string_view kMessage = "weft: error: a call has blocked for longer than --timeout; giving up\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(EXIT_FAILURE);
}

void restartWatchdog(Seconds timeout) { alarm(static_cast<unsigned>(std::ceil((timeout + kWatchdogMargin).count()))); }

}  // namespace

RankGroup::RankGroup(JobSockets&& job, Seconds timeout) : rank_(job.rank), size_(job.size), timeout_(timeout) {
  for (auto& [other, socket] : job.sockets) neighbours_.push_back({other, std::move(socket)});
  static_cast<void>(std::signal(SIGALRM, endStuckProcess));
  restartWatchdog(timeout_);
}

Result<std::vector<std::string>> RankGroup::allGather(std::string_view contribution) {
  std::vector<std::string> all;
  if (rank_ != 0) {
    neighbours_.front().socket.send(kDataFrame, contribution);
    for (int i = 0; i < size_; ++i) all.push_back(WEFT_TRY(receiveFrom(neighbours_.front())));
    return all;
  }
  all.emplace_back(contribution);
  for (Neighbour& neighbour : neighbours_) all.push_back(WEFT_TRY(receiveFrom(neighbour)));
  for (Neighbour& neighbour : neighbours_) {
    for (const std::string& item : all) neighbour.socket.queue(kDataFrame, item);
    neighbour.socket.flush();
  }
  for (const Neighbour& neighbour : neighbours_) {
    while (neighbour.socket.hasOutput()) WEFT_TRY(waitForEvents());
  }
  return all;
}

Result<std::vector<double>> RankGroup::gatherNumbers(std::optional<double> own) {
  const std::vector<std::string> texts = WEFT_TRY(allGather(own ? base::format("{}", *own) : ""));
  std::vector<double> numbers;
  for (const std::string& text : texts) {
    if (!text.empty()) numbers.push_back(std::strtod(text.c_str(), nullptr));
  }
  return numbers;
}

Result<void> RankGroup::agreeOn(std::string_view what, const std::string& text) {
  const std::vector<std::string> texts = WEFT_TRY(allGather(text));
  if (texts.front() == text) return {};
  return fail(Status::InvalidUsage, "its {} ({}) differ from rank 0's ({})", what, text,
              base::printable(texts.front()));
}

Result<void> RankGroup::barrier() {
  WEFT_TRY(allGather({}));
  return {};
}

Result<void> RankGroup::keepAlive() {
  progress();
  if (error_) return failure(*error_);
  return {};
}

Error RankGroup::abort(const Error& error) {
  progress();  // a peer's death explains more than the error that it caused here
  Error first = error_.value_or(Error{error.status, base::format("rank {}: {}", rank_, error.message)});
  for (Neighbour& neighbour : neighbours_) neighbour.socket.send(kAbortFrame, first.message);
  error_ = first;
  return first;
}

void RankGroup::leave() {
  for (Neighbour& neighbour : neighbours_) shutdown(neighbour.socket.descriptor(), SHUT_WR);
  const Stopwatch waited;
  for (Neighbour& neighbour : neighbours_) {
    MessageSocket& socket = neighbour.socket;
    while (!socket.end() && waited.elapsed() < kCloseTimeout) {
      if (await(socket.event(), kCloseTimeout - waited.elapsed())) socket.receive();
    }
  }
}

// What has arrived is delivered even after an error: a rank that has finished may hang up before this one has read it.
Result<std::string> RankGroup::receiveFrom(Neighbour& neighbour) {
  while (neighbour.inbox.empty()) WEFT_TRY(waitForEvents());
  std::string payload = std::move(neighbour.inbox.front());
  neighbour.inbox.pop_front();
  return payload;
}

Result<void> RankGroup::waitForEvents() {
  if (error_) return failure(*error_);
  std::vector<pollfd> events;
  events.reserve(neighbours_.size());
  for (const Neighbour& neighbour : neighbours_) events.push_back(neighbour.socket.event());
  awaitAny(events, heartbeatInterval(timeout_));
  progress();
  return {};
}

void RankGroup::progress() {
  restartWatchdog(timeout_);
  const bool heartbeatDue = sinceHeartbeat_.elapsed() >= heartbeatInterval(timeout_);
  if (heartbeatDue) sinceHeartbeat_.restart();
  for (Neighbour& neighbour : neighbours_) {
    if (heartbeatDue) neighbour.socket.queue(kHeartbeatFrame);
    neighbour.socket.flush();
    readFrom(neighbour);
  }
}

void RankGroup::readFrom(Neighbour& neighbour) {
  while (auto frame = neighbour.socket.receive()) {
    neighbour.silence.restart();
    if (frame->tag == kAbortFrame) noteError(base::printable(frame->payload));
    if (frame->tag == kDataFrame) neighbour.inbox.push_back(std::move(frame->payload));
  }
  if (neighbour.socket.end()) {
    noteError(base::format("rank {} is gone: it crashed, was killed or lost its connection", neighbour.rank));
  } else if (neighbour.silence.elapsed() > timeout_) {
    noteError(base::format("rank {} has been silent for {} s (--timeout): it is stuck, stopped or cut off",
                           neighbour.rank, timeout_.count()));
  }
}

void RankGroup::noteError(std::string message) {
  if (!error_) error_ = Error{Status::RemoteError, std::move(message)};
}

}  // namespace weft::cli
