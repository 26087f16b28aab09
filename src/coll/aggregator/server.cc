#include "coll/aggregator/server.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/try.h"

namespace weft::coll {
namespace {

// A group gets at most the free memory divided by this, so that there is always some for the next.
constexpr uint64_t kFreeMemoryDivisor = 8;
constexpr uint64_t kMaxBytesPerGroup = uint64_t{512} << 20;
// All ranks of a job are refused alike, and one warning is enough.
constexpr Time kWarningInterval = std::chrono::seconds(1);

// Takes a time that does not depend on how much of a guess is right.
bool tokenMatches(std::string_view token, std::string_view guess) {
  unsigned difference = token.size() == guess.size() ? 0 : 1;
  for (size_t i = 0; i < guess.size() && !token.empty(); ++i)
    difference |= static_cast<uint8_t>(guess[i] ^ token[i % token.size()]);
  return difference == 0;
}

}  // namespace

bool Server::admit() {
  const std::optional<fabric::BootstrapEvent> event = listener_.poll();
  if (event && event->kind == fabric::BootstrapEvent::Kind::Message) {
    bool keepSocket = false;
    listener_.reply(event->socket, encode(Preamble{}, answer(event->message, keepSocket)));
    if (!keepSocket) listener_.close(event->socket);
  }
  return event.has_value();
}

AdmissionReply Server::answer(std::span<const std::byte> message, bool& keepSocket) {
  const auto request = decodeWithPreamble<AdmissionRequest>(message, "aggregator", "its request is malformed");
  if (!request) return refuse(request.error().message);
  if (!tokenMatches(config_.token, request->token))
    return refuse("its token is wrong", AdmissionReply::Kind::WrongToken);
  keepSocket = request->watchOnly;
  if (request->watchOnly) return {AdmissionReply::Kind::Accepted, config_.id};
  const Result<ReducerThread::Reservation> reservation = reserve(*request);
  if (!reservation) return refuse(reservation.error().message);
  return {AdmissionReply::Kind::Accepted, config_.id, reservation->memoryBytes, reservation->handle};
}

Result<ReducerThread::Reservation> Server::reserve(const AdmissionRequest& request) {
  uint64_t freeBytes = config_.memoryBytes;
  ReducerThread* leastLoaded = nullptr;
  size_t fewestGroups = SIZE_MAX;
  for (ReducerThread& thread : threads_) {
    if (const std::optional<ReducerThread::Reservation> held = thread.find(request.group)) {
      if (held->epoch == request.epoch && held->ranks == request.ranks) return *held;
      if (held->epoch >= request.epoch) return fail(Status::InvalidUsage, "the group has gone on without this rank");
      thread.remove(request.group);  // of an earlier epoch
    }
    const ReducerThread::Load load = thread.load();
    freeBytes -= load.memoryBytes;
    if (load.groups < fewestGroups) leastLoaded = &thread;
    fewestGroups = std::min(fewestGroups, load.groups);
  }
  const uint64_t needed = slotBytes(request.ranks, request.shardLimit);
  if (needed > freeBytes) {
    return fail(Status::SystemError,
                "the aggregator is out of memory: {} ranks need {} bytes, and {} of its --memory of {} are free",
                request.ranks, needed, freeBytes, config_.memoryBytes);
  }
  const uint64_t wanted = std::min(kMaxSlots * slotBytes(request.ranks, kMaxShardLimit), kMaxBytesPerGroup);
  const uint64_t bytes = std::max(needed, std::min(wanted, freeBytes / kFreeMemoryDivisor));
  return leastLoaded->reserve(request.group, {.epoch = request.epoch, .ranks = request.ranks, .memoryBytes = bytes});
}

AdmissionReply Server::refuse(std::string reason, AdmissionReply::Kind kind) {
  if (const Time now = clock_.now(); now >= nextWarningAt_) {
    nextWarningAt_ = now + kWarningInterval;
    base::warn("refused a rank: {}", reason);
  }
  return {.kind = kind, .refusal = std::move(reason)};
}

void Server::stop() {
  for (ReducerThread& thread : threads_) thread.stop();
}

void Server::measure(stats::CollNet& into) {
  for (ReducerThread& thread : threads_) thread.measure(into);
}

}  // namespace weft::coll
