// The part of Wire that lets a NIC read its own host's memory. A NIC whose link is down cannot do even that.
#include <cerrno>

#include "sim/wire.h"

namespace weft::sim {

using fabric::PostResult;

PostResult Wire::postRead(EndpointState& from, const fabric::Address& to, std::span<std::byte> space,
                          const fabric::ReadSource& source, fabric::Operation& operation) {
  // The code of a killed process still runs, to free its memory, but its NIC does nothing for it.
  if (endedHosts_.contains(from.link->host)) return PostResult::Failed;
  EndpointState* target = find(to);
  if (!world_.check(target != nullptr && target->open && target->takesWrites && target->link == from.link,
                    "e{} reads from an endpoint that is not the write target on its own NIC", from.id)) {
    return PostResult::Failed;
  }
  if (from.link->loudCuts > 0 && world_.random().chance(0.5)) return PostResult::Failed;
  if (pendingPosts(from, *target) >= quirks_.queueDepth || isBusy(from) || !connect(from, *target))
    return PostResult::Busy;

  const auto read = std::make_shared<Read>(Read{launched_++, &from, target, &operation, space, source});
  world_.record("t{}: e{} reads {} bytes from e{}", read->id, from.id, space.size(), target->id);
  ++pendingPosts(from, *target);
  ++readsPosted_;
  reads_.push_back(read);
  readAfter(2us + jitter(), read);
  return PostResult::Pending;
}

void Wire::readAfter(Time delay, const ReadPtr& read) {
  world_.after(delay, [this, read] {
    if (read->operation == nullptr) return;
    if (read->from->link->loudCuts > 0) return endRead(read, ENETDOWN);
    if (!read->from->link->healthy()) return network_.onChange([this, read] { readAfter(jitter(), read); });
    read->from->domain->whenProgressed([this, read] { readPiece(read); });
  });
}

void Wire::readPiece(const ReadPtr& read) {
  if (read->operation == nullptr || !read->to->open) return;
  if (quirks_.readsFail || world_.random().chance(hazards_.brokenConnection)) return endRead(read, ECONNRESET);
  Domain& domain = *read->to->domain;
  const size_t nic = read->to->link->index;
  const Region* region = domain.regionWith(read->source.key, nic);
  const std::byte* source = region != nullptr ? region->resolveRead(read->source.address, read->space.size()) : nullptr;
  if (source == nullptr && read->from->isClosingLate) return endRead(read, EACCES);
  if (!world_.check(source != nullptr, "t{} reads memory that is not, or no longer, open to it", read->id)) return;

  const size_t left = read->space.size() - read->landed;
  const size_t bytes = left > 1 && world_.random().chance(0.5) ? world_.random().between(1, left - 1) : left;
  world_.record("t{} reads {} of {} bytes", read->id, read->landed + bytes, read->space.size());
  if (region->memory().kind == MemoryKind::Gpu) {
    if (!quirks_.readsFlushNothing) domain.gpus().noteRead(region->memory().gpu, nic);
  } else {
    domain.arena().land(read->space.data() + read->landed, {source + read->landed, bytes});
  }
  read->landed += bytes;
  fireLandingTrigger(read->to->link->host);
  if (bytes < left) return readAfter(1us + jitter(), read);

  domain.gpus().noteWritten(read->space.data(), nic, /*isCopy=*/true);
  world_.mark(region->memory().kind == MemoryKind::Gpu ? Mark::FlushedByReading : Mark::CopiedToGpu);
  endRead(read, world_.random().chance(hazards_.falseFailure) ? ECONNABORTED : 0);
}

void Wire::endRead(const ReadPtr& read, int error) {
  world_.record("t{} completes with error {}", read->id, error);
  if (error == ECANCELED) world_.mark(Mark::ReadStoppedByFence);
  --pendingPosts(*read->from, *read->to);
  read->from->complete(std::exchange(read->operation, nullptr), 0, error);
  std::erase(reads_, read);
}

}  // namespace weft::sim
