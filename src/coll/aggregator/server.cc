#include "coll/aggregator/server.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/try.h"

namespace weft::coll {
namespace {

using ReplyKind = AdmissionReply::Kind;

constexpr uint64_t kMaxBytesPerGroup = uint64_t{512} << 20;
// Enough to fill a link, if several aggregators serve the group.
constexpr uint64_t kModestSlots = 4;
constexpr uint32_t kModestShardLimit = 128 * 1024;
// All ranks of a job are refused alike, and one warning is enough.
constexpr Time kWarningInterval = std::chrono::seconds(1);

}  // namespace

// The first three eighths of the memory go to groups that get all they can use, the next two to modest ones, and the
// rest to groups that get the least that works. So the number of each kind grows in proportion to the memory.
std::optional<uint64_t> memoryForGroup(const AdmissionRequest& request, uint64_t freeBytes, uint64_t totalBytes) {
  const uint64_t needed = slotBytes(request.ranks, request.shardLimit);
  if (needed > freeBytes) return std::nullopt;
  const uint64_t eighth = totalBytes / 8;
  uint64_t wanted = needed;
  if (freeBytes > 3 * eighth) wanted = kModestSlots * slotBytes(request.ranks, kModestShardLimit);
  if (freeBytes > 5 * eighth) wanted = kMaxSlots * slotBytes(request.ranks, kMaxShardLimit);
  // A running group must not be slowed for good because some aggregator has restarted.
  const uint64_t accustomed = std::min({request.slots * needed, freeBytes, kMaxBytesPerGroup});
  return std::max({needed, accustomed, std::min({wanted, eighth, kMaxBytesPerGroup})});
}

bool Server::admit() {
  const std::optional<fabric::BootstrapEvent> event = listener_.poll();
  if (!event) return false;
  if (event->kind == fabric::BootstrapEvent::Kind::Message) {
    listener_.reply(event->socket, encode(Preamble{}, answer(*event)));
    if (!watchers_.contains(event->socket)) listener_.close(event->socket);
  } else {
    watchers_.erase(event->socket);
  }
  return true;
}

Proven<AdmissionReply> Server::answer(const fabric::BootstrapEvent& hello) {
  const auto request =
      decodeWithPreamble<Proven<AdmissionRequest>>(hello.message, "aggregator", "its request is malformed");
  if (!request) return {refuse(hello.socket, request.error().message, ReplyKind::Refused)};
  if (drainDeadline_) return {{.kind = ReplyKind::Stopping, .aggregator = config_.id}};
  if (const Time now = clock_.now(); !challenges_.take(request->message.challenge, now)) {
    return {{.kind = ReplyKind::Challenge, .aggregator = config_.id, .challenge = challenges_.issue(now)}};
  }
  const std::optional<std::string> token = findProvenToken(config_.tokens, *request);
  if (!token) return {refuse(hello.socket, "its token is wrong", ReplyKind::WrongToken)};
  const AdmissionReply reply = serve(hello.socket, request->message);
  return {reply, prove(*token, request->message, reply)};
}

AdmissionReply Server::serve(fabric::SocketId socket, const AdmissionRequest& request) {
  AdmissionReply reply{.kind = ReplyKind::Accepted, .aggregator = config_.id};
  if (request.purpose == AdmissionRequest::Purpose::Watch) {
    watchers_.insert(socket);
  } else if (request.purpose == AdmissionRequest::Purpose::Probe) {
    const ReducerThread::Load held = load();
    reply.wireConfig = config_.wireConfig;
    reply.groups = static_cast<uint32_t>(held.groups);
    reply.reducerBytes = config_.memoryBytes - held.memoryBytes;
  } else if (const Result<ReducerThread::Reservation> reservation = reserve(request)) {
    reply.reducerBytes = reservation->memoryBytes;
    reply.handle = reservation->handle;
  } else {
    return refuse(socket, reservation.error().message, ReplyKind::Refused);
  }
  return reply;
}

Result<ReducerThread::Reservation> Server::reserve(const AdmissionRequest& request) {
  ReducerThread* leastLoaded = nullptr;
  size_t fewestGroups = SIZE_MAX;
  for (ReducerThread& thread : threads_) {
    if (const std::optional<ReducerThread::Reservation> held = thread.find(request.group)) {
      if (held->epoch == request.epoch && held->ranks == request.ranks) {
        thread.noteMember(request.group, request.sender);
        return *held;
      }
      if (held->epoch >= request.epoch) return fail(Status::InvalidUsage, "the group has gone on without this rank");
      thread.remove(request.group);  // of an earlier epoch
    }
    const size_t groups = thread.load().groups;
    if (groups < fewestGroups) leastLoaded = &thread;
    fewestGroups = std::min(fewestGroups, groups);
  }
  const uint64_t freeBytes = config_.memoryBytes - load().memoryBytes;
  const std::optional<uint64_t> bytes = memoryForGroup(request, freeBytes, config_.memoryBytes);
  if (!bytes) {
    return fail(Status::SystemError,
                "the aggregator is out of memory: {} ranks need {} bytes, and {} of its --memory of {} are free",
                request.ranks, slotBytes(request.ranks, request.shardLimit), freeBytes, config_.memoryBytes);
  }
  auto reserved =
      leastLoaded->reserve(request.group, {.epoch = request.epoch, .ranks = request.ranks, .memoryBytes = *bytes});
  leastLoaded->noteMember(request.group, request.sender);
  return reserved;
}

AdmissionReply Server::refuse(fabric::SocketId socket, std::string reason, ReplyKind kind) {
  if (const Time now = clock_.now(); now >= nextWarningAt_) {
    nextWarningAt_ = now + kWarningInterval;
    const std::optional<base::IpAddress> address = listener_.peerOf(socket);
    base::warn("refused a rank at {}: {}", address ? address->text() : "an unknown address", reason);
  }
  return {.kind = kind, .aggregator = config_.id, .refusal = std::move(reason)};
}

// A watch whose socket ends asks again at once, and is then told.
void Server::drain() {
  drainDeadline_ = clock_.now() + kDrainTimeout;
  for (const fabric::SocketId socket : std::exchange(watchers_, {})) listener_.close(socket);
}

bool Server::drained() { return drainDeadline_ && (load().groups == 0 || clock_.now() >= *drainDeadline_); }

void Server::stop() {
  for (ReducerThread& thread : threads_) thread.stop();
}

ReducerThread::Load Server::load() {
  ReducerThread::Load total;
  for (ReducerThread& thread : threads_) {
    const ReducerThread::Load load = thread.load();
    total.groups += load.groups;
    total.memoryBytes += load.memoryBytes;
  }
  return total;
}

void Server::measure(stats::CollNet& into) {
  for (ReducerThread& thread : threads_) thread.measure(into);
}

}  // namespace weft::coll
