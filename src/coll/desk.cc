#include "coll/desk.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace weft::coll {
namespace {

// A group gets at most this part of what is free, so that there is always some for the next.
constexpr uint64_t kShareOfFree = 8;
constexpr uint64_t kMostPerGroup = uint64_t{512} << 20;
// Every rank of a job knocks, and is refused alike.
constexpr Time kWarningInterval = std::chrono::seconds(1);

// Takes a time that does not depend on how much of a guess is right.
bool matches(std::string_view token, std::string_view guess) {
  unsigned difference = token.size() == guess.size() ? 0 : 1;
  for (size_t i = 0; i < guess.size() && !token.empty(); ++i)
    difference |= static_cast<uint8_t>(guess[i] ^ token[i % token.size()]);
  return difference == 0;
}

}  // namespace

Desk::Desk(Terms terms, fabric::Bootstrap& door, fabric::Clock& clock, std::vector<Station*> stations)
    : terms_(std::move(terms)), door_(door), clock_(clock), stations_(std::move(stations)) {}

bool Desk::advance() {
  const std::optional<fabric::BootstrapEvent> event = door_.poll();
  if (event && event->kind == fabric::BootstrapEvent::Kind::Message) {
    const Answer reply = answer(event->message);
    door_.reply(event->socket, encode(Opening{}, reply));
    // A rank keeps its socket, to see our end.
    if (reply.kind != Answer::Kind::Welcome) door_.close(event->socket);
  }
  return event.has_value();
}

Answer Desk::answer(std::span<const std::byte> greeting) {
  base::Reader reader(greeting);
  const std::optional<Opening> opening = reader.read<Opening>();
  if (opening && opening->version != kCollVersion) {
    return refuse(Answer::Kind::Refusal, base::format("it speaks version {} of the CollNet protocol, and this "
                                                      "aggregator version {}",
                                                      opening->version, kCollVersion));
  }
  const std::optional<Knock> knock = reader.read<Knock>();
  if (!knock) return refuse(Answer::Kind::Refusal, "its request is malformed");
  if (!matches(terms_.token, knock->token)) return refuse(Answer::Kind::WrongToken, "its token is wrong");
  const Result<Station::Booking> booking = book(*knock);
  if (!booking) return refuse(Answer::Kind::Refusal, booking.error().message);
  return {Answer::Kind::Welcome, terms_.id, booking->memoryBytes, booking->handle, {}};
}

Result<Station::Booking> Desk::book(const Knock& knock) {
  for (Station* station : stations_) {
    const std::optional<Station::Booking> booking = station->find(knock.group);
    if (!booking) continue;
    if (booking->epoch == knock.epoch && booking->ranks == knock.ranks) return *booking;
    if (booking->epoch >= knock.epoch) return failure(Status::InvalidUsage, "the group has gone on without this rank");
    station->evict(knock.group);
  }

  uint64_t freeBytes = terms_.memoryBytes;
  Station* idlest = nullptr;
  size_t fewestGroups = 0;
  for (Station* station : stations_) {
    const Station::Load load = station->load();
    freeBytes -= load.memoryBytes;
    if (idlest != nullptr && load.groups >= fewestGroups) continue;
    idlest = station;
    fewestGroups = load.groups;
  }
  const uint64_t least = slotBytes(knock.ranks, knock.limitBytes);
  if (least > freeBytes) {
    return failure(Status::SystemError, base::format("the aggregator is out of memory: {} ranks need {} bytes, and {} "
                                                     "of its --memory of {} are free",
                                                     knock.ranks, least, freeBytes, terms_.memoryBytes));
  }
  const uint64_t wanted = std::min(kMaxSlots * slotBytes(knock.ranks, kMostShardLimit), kMostPerGroup);
  const uint64_t granted = std::max(least, std::min(wanted, freeBytes / kShareOfFree));
  return idlest->book(knock.group, {.epoch = knock.epoch, .ranks = knock.ranks, .memoryBytes = granted});
}

Answer Desk::refuse(Answer::Kind kind, std::string reason) {
  const Time now = clock_.now();
  if (!warnedAt_ || now - *warnedAt_ >= kWarningInterval) {
    warnedAt_ = now;
    base::warn("refused a rank: {}", reason);
  }
  return {.kind = kind, .refusal = std::move(reason)};
}

}  // namespace weft::coll
