#include "cli/launch/group.h"

#include <algorithm>
#include <cstdlib>

#include "base/try.h"
#include "cli/launch/watchdog.h"

namespace weft::cli {
namespace {

constexpr Seconds kFarewell{1};

Seconds heartbeatInterval(Seconds timeout) { return std::min(timeout / 4, Seconds(1)); }

}  // namespace

Group::Group(Star&& star, Seconds timeout) : rank_(star.rank), size_(star.size), timeout_(timeout) {
  for (auto& [other, channel] : star.channels) neighbours_.push_back({other, std::move(channel)});
}

Result<std::vector<std::string>> Group::allGather(std::string_view contribution) {
  std::vector<std::string> all;
  if (rank_ != 0) {
    neighbours_.front().channel.send(Frame::Kind::Data, contribution);
    for (int i = 0; i < size_; ++i) {
      std::string next = WEFT_TRY(receiveFrom(neighbours_.front()));
      all.push_back(std::move(next));
    }
    return all;
  }
  all.emplace_back(contribution);
  for (Neighbour& neighbour : neighbours_) {
    std::string next = WEFT_TRY(receiveFrom(neighbour));
    all.push_back(std::move(next));
  }
  for (Neighbour& neighbour : neighbours_) {
    for (const std::string& item : all) neighbour.channel.queue(Frame::Kind::Data, item);
  }
  WEFT_TRY(flushAll());
  return all;
}

Result<std::vector<double>> Group::gatherFigures(std::optional<double> own) {
  const std::vector<std::string> texts = WEFT_TRY(allGather(own ? base::format("{}", *own) : ""));
  std::vector<double> figures;
  for (const std::string& text : texts) {
    if (!text.empty()) figures.push_back(std::strtod(text.c_str(), nullptr));
  }
  return figures;
}

Result<void> Group::agreeOn(std::string_view what, const std::string& text) {
  const std::vector<std::string> texts = WEFT_TRY(allGather(text));
  if (texts.front() == text) return {};
  return fail(Status::InvalidUsage, "its {} ({}) differ from rank 0's ({})", what, text,
              base::printable(texts.front()));
}

Result<void> Group::barrier() {
  WEFT_TRY(allGather({}));
  return {};
}

Result<void> Group::keepAlive() {
  exchange();
  if (fault_) return failure(*fault_);
  return {};
}

Error Group::abort(const Error& error) {
  exchange();  // a peer's death explains more than the error that it caused here
  Error first = fault_.value_or(Error{error.status, base::format("rank {}: {}", rank_, error.message)});
  for (Neighbour& neighbour : neighbours_) neighbour.channel.send(Frame::Kind::Abort, first.message);
  fault_ = first;
  return first;
}

void Group::leave() {
  for (Neighbour& neighbour : neighbours_) neighbour.channel.finishSending();
  const Stopwatch waited;
  for (Neighbour& neighbour : neighbours_) {
    Channel& channel = neighbour.channel;
    while (!channel.ended() && waited.elapsed() < kFarewell) {
      if (await(channel.event(), kFarewell - waited.elapsed())) channel.receive();
    }
  }
}

// What has arrived is delivered even after a fault: a rank that has finished may hang up before this one has read it.
Result<std::string> Group::receiveFrom(Neighbour& neighbour) {
  while (neighbour.inbox.empty()) WEFT_TRY(waitForNews());
  std::string payload = std::move(neighbour.inbox.front());
  neighbour.inbox.pop_front();
  return payload;
}

Result<void> Group::flushAll() {
  for (Neighbour& neighbour : neighbours_) neighbour.channel.flush();
  for (const Neighbour& neighbour : neighbours_) {
    while (!neighbour.channel.flushed()) WEFT_TRY(waitForNews());
  }
  return {};
}

Result<void> Group::waitForNews() {
  if (fault_) return failure(*fault_);
  std::vector<pollfd> events;
  events.reserve(neighbours_.size());
  for (const Neighbour& neighbour : neighbours_) events.push_back(neighbour.channel.event());
  awaitAny(events, heartbeatInterval(timeout_));
  exchange();
  return {};
}

void Group::exchange() {
  feedWatchdog();
  const bool heartbeatDue = sinceHeartbeat_.elapsed() >= heartbeatInterval(timeout_);
  if (heartbeatDue) sinceHeartbeat_.restart();
  for (Neighbour& neighbour : neighbours_) {
    if (heartbeatDue) neighbour.channel.queue(Frame::Kind::Heartbeat);
    neighbour.channel.flush();
    listenTo(neighbour);
  }
}

void Group::listenTo(Neighbour& neighbour) {
  while (auto frame = neighbour.channel.receive()) {
    neighbour.silence.restart();
    if (frame->kind == Frame::Kind::Abort) noteFault(base::printable(frame->payload));
    if (frame->kind == Frame::Kind::Data) neighbour.inbox.push_back(std::move(frame->payload));
  }
  if (neighbour.channel.ended()) {
    noteFault(base::format("rank {} is gone: it crashed, was killed or lost its connection", neighbour.rank));
  } else if (neighbour.silence.elapsed() > timeout_) {
    noteFault(base::format("rank {} has been silent for {} s (--timeout): it is stuck, stopped or cut off",
                           neighbour.rank, timeout_.count()));
  }
}

void Group::noteFault(std::string message) {
  if (!fault_) fault_ = Error{Status::RemoteError, std::move(message)};
}

}  // namespace weft::cli
