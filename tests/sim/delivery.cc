// The half of Wire that follows a transfer from its post to its end.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "sim/wire.h"

namespace weft::sim {

Time Wire::jitter() { return world_.random().chance(hazards_.delay) ? world_.random().spread(1us, 20ms) : 0s; }

// TCP doubles its wait at each retry, so it finds a healed path after at most as long again as it was blocked.
Time Wire::backOffAfter(Time blocked) {
  return world_.random().upTo(traits_.cheapEndpoints ? blocked : std::min<Time>(blocked, 100ms));
}

void Wire::travelAfter(Time delay, const TransferPtr& transfer) {
  world_.after(delay, [this, transfer] { travel(transfer); });
}

// A connection needs both directions; datagrams need only the one that they travel in.
bool Wire::passes(const Transfer& transfer) const {
  const bool forward = network_.passes(*transfer.from->link, *transfer.to->link);
  const bool back = network_.passes(*transfer.to->link, *transfer.from->link);
  if (transfer.connection->blockedSince && quirks_.connects) return forward && back;
  return transfer.arrived ? back : forward;
}

bool Wire::accepts(const Transfer& transfer) const {
  return transfer.to->open || (quirks_.fenceLeaks && transfer.kind == Posted::Kind::Write);
}

void Wire::travel(const TransferPtr& transfer) {
  if (transfer->over) return;
  if (transfer->connection->dead) return onDeadConnection(transfer);
  if (const Time stuck = transfer->connection->stuckUntil - world_.now(); stuck > 0s) {
    travelAfter(stuck + jitter(), transfer);
  } else if (!passes(*transfer)) {
    onBlocked(transfer);
  } else if (transfer->arrived) {
    acknowledge(*transfer);
  } else if (!transfer->to->open) {
    arrive(transfer);
  } else {
    transfer->to->domain->whenProgressed([this, transfer] { arrive(transfer); });
  }
}

void Wire::onBlocked(const TransferPtr& transfer) {
  world_.record("t{} is blocked", transfer->id);
  Connection& connection = *transfer->connection;
  if (!connection.blockedSince) connection.blockedSince = world_.now();
  if (transfer->from->link->loudCuts > 0 || transfer->to->link->loudCuts > 0) {
    giveUpAfter(world_.random().spread(10us, 20ms), transfer, ENETDOWN);
  } else if (!quirks_.connects && !network_.reaches(*transfer->from->link, *transfer->to->link)) {
    giveUpAfter(world_.random().spread(1ms, 1s), transfer, EHOSTUNREACH);
  } else if (quirks_.givesUpAfter > 0s) {
    giveUpAfter(quirks_.givesUpAfter, transfer, ETIMEDOUT);
  }
  network_.onChange([this, transfer] { onNetworkChange(transfer); });
}

void Wire::onNetworkChange(const TransferPtr& transfer) {
  Connection& connection = *transfer->connection;
  if (connection.blockedSince && passes(*transfer)) {
    const Time blocked = world_.now() - *std::exchange(connection.blockedSince, std::nullopt);
    Time backOff = backOffAfter(blocked);
    if (quirks_.staysStuckFor > 0s && world_.random().chance(0.7)) {
      backOff += world_.random().upTo(quirks_.staysStuckFor);
      world_.mark(Mark::ConnectionStuck);
    }
    connection.stuckUntil = world_.now() + backOff;
    world_.record("e{} and e{} stay stuck for {} ms", transfer->from->id, transfer->to->id, backOff / 1ms);
  }
  travelAfter(jitter(), transfer);
}

void Wire::arrive(const TransferPtr& transfer) {
  if (transfer->over || transfer->arrived) return;
  if (transfer->connection->dead) return onDeadConnection(transfer);
  if (accepts(*transfer) && isHeldUp(transfer)) return;
  if (!accepts(*transfer)) {
    world_.record("t{} finds e{} closed", transfer->id, transfer->to->id);
    if (transfer->kind == Posted::Kind::Write) {
      world_.mark(transfer->landed > 0 ? Mark::WriteFencedHalfway : Mark::WriteStoppedByFence);
    }
    transfer->connection->state = Connection::State::Down;
    report(*transfer, ECONNRESET);
    end(*transfer);
  } else if (!transfer->givenUp && world_.random().chance(hazards_.brokenConnection)) {
    breakConnection(*transfer->connection);
    travelAfter(jitter(), transfer);
  } else if (transfer->kind == Posted::Kind::Connect || transfer->kind == Posted::Kind::Message) {
    landMessage(transfer);
  } else if (transfer->landed > 0 || transfer->receiver != nullptr || findDestination(*transfer)) {
    landPiece(transfer);
  } else {
    world_.record("t{} has nowhere to land", transfer->id);
    report(*transfer, EACCES);
    end(*transfer);
    breakConnection(*transfer->connection);
  }
}

bool Wire::findDestination(Transfer& transfer) {
  if (transfer.kind == Posted::Kind::Tagged) {
    const std::optional<EndpointState::Receive> receive = transfer.to->takeTagged(transfer.tag);
    if (!receive) return false;
    transfer.destination = receive->space.data;
    transfer.receiver = receive->operation;
    const bool fits = transfer.source.size() <= receive->space.bytes;
    world_.check(fits || quirks_.peersLie, "t{} overflows its receive", transfer.id);
    return fits;
  }
  if (const Region* region = transfer.to->domain->regionWith(transfer.target.key, transfer.to->link->index)) {
    transfer.destination = region->resolve(transfer.target.address, transfer.source.size());
    if (transfer.destination != nullptr) maybeDamageHeader(transfer, *region);
  } else if (!quirks_.keysOutliveRegions) {
    transfer.destination = nullptr;
  }
  return transfer.destination != nullptr;
}

void Wire::landPiece(const TransferPtr& transfer) {
  EndpointState& to = *transfer->to;
  const size_t left = transfer->source.size() - transfer->landed;
  size_t bytes = std::exchange(transfer->clearedBytes, 0);
  if (bytes == 0) bytes = left > 1 && world_.random().chance(0.5) ? world_.random().between(1, left - 1) : left;
  world_.record("t{} lands {} of {} bytes", transfer->id, transfer->landed + bytes, transfer->source.size());
  if (transfer->landed == 0 && bytes > 0) {
    to.domain->arena().checkKeepsLines(transfer->destination, traits_.landsInOrder128 && !quirks_.breaksOrder);
  }
  std::byte* const target = transfer->destination + transfer->landed;
  if (bytes > 0 && world_.check(to.domain->isSafeToTouch({target, bytes}),
                                "late write: into the transport's own buffer, after its registration ended")) {
    putBytes(*transfer, {target, bytes});
    if (world_.failure().empty()) maybeDamagePiece(*transfer, {target, bytes});
  }
  transfer->landed += bytes;
  to.link->bulkBytesLanded += bytes;
  if (transfer->givenUp && transfer->kind == Posted::Kind::Write) world_.mark(Mark::WriteLandedAfterGivenUp);
  fireLandingTrigger(to.link->host);
  fireLandingTrigger(transfer->from->link->host);

  const Time sending = Network::timeToSend(*transfer->from->link, *to.link, bytes);
  if (bytes == left && transfer->excessBytes > 0) return runOver(*transfer);
  transfer->arrived = bytes == left;
  if (!transfer->arrived) return travelAfter(sending + jitter(), transfer);
  to.domain->gpus().noteWritten(transfer->destination, to.link->index, /*isCopy=*/transfer->from->link == to.link);
  if (transfer->kind == Posted::Kind::Tagged) {
    to.complete(std::exchange(transfer->receiver, nullptr), transfer->landed, quirks_.taggedReceivesFail ? EFAULT : 0,
                transfer->checksum);
  } else if (traits_.hasImmediateData && to.open) {
    to.complete(nullptr, transfer->target.immediate, 0, transfer->checksum);
  }
  travelAfter(sending + Network::latency(*transfer->from->link, *to.link) + jitter(), transfer);
}

void Wire::putBytes(Transfer& transfer, std::span<std::byte> piece) {
  Arena& arena = transfer.to->domain->arena();
  std::span<const std::byte> bytes = transfer.source.subspan(transfer.landed, piece.size());
  fabric::MaskedBytes space;
  const std::span<const std::byte> start = fabric::maskStart(transfer.source, transfer.target.mask, space);
  std::span<const std::byte> masked = start.subspan(std::min(transfer.landed, start.size()));
  masked = masked.first(std::min(masked.size(), piece.size()));
  if (transfer.intended != nullptr && transfer.intended != transfer.destination) {
    arena.landMisplaced(piece.data(), bytes, transfer.intended);
    if (!masked.empty()) arena.landMisplaced(piece.data(), masked, transfer.intended);
    return;
  }
  if (transfer.packedAs) {
    arena.landPacked(transfer.destination, transfer.source, *transfer.packedAs, transfer.landed, piece.size());
    if (transfer.givenUp) world_.mark(Mark::PackedStripeLandedLate);
  } else {
    arena.land(piece.data(), bytes);
  }
  if (world_.failure().empty()) std::ranges::copy(masked, piece.begin());
}

void Wire::fireLandingTrigger(size_t host) {
  const auto first = landingTriggers_.lower_bound(host);
  if (first != landingTriggers_.end() && first->first == host)
    world_.after(0s, std::move(landingTriggers_.extract(first).mapped()));
}

void Wire::landMessage(const TransferPtr& transfer) {
  if (const auto receive = transfer->to->takeHeld(transfer->id)) transfer->to->post(*receive);
  if (transfer->kind == Posted::Kind::Message && world_.random().chance(hazards_.loss)) {
    world_.record("t{} is lost", transfer->id);
    world_.mark(Mark::MessageLost);
  } else if (transfer->kind == Posted::Kind::Message) {
    world_.record("t{} arrives", transfer->id);
    deliverMaybeDamaged(*transfer);
    if (world_.random().chance(hazards_.duplicate)) {
      world_.mark(Mark::MessageDuplicated);
      world_.after(world_.random().spread(1us, 500ms), [this, transfer] {
        world_.record("t{} arrives again", transfer->id);
        if (transfer->to->open) transfer->to->deliver(transfer->copy);
      });
    }
  }
  finishMessage(transfer);
}

void Wire::finishMessage(const TransferPtr& transfer) {
  transfer->arrived = true;
  if (transfer->kind == Posted::Kind::Message && transfer->operation == nullptr) return end(*transfer);
  travelAfter(Network::latency(*transfer->from->link, *transfer->to->link) + jitter(), transfer);
}

void Wire::acknowledge(Transfer& transfer) {
  if (transfer.kind == Posted::Kind::Connect) transfer.connection->state = Connection::State::Up;
  const bool fails = transfer.operation != nullptr && world_.random().chance(hazards_.falseFailure);
  if (fails && transfer.kind == Posted::Kind::Write) world_.mark(Mark::WriteLandedYetFailed);
  report(transfer, fails ? ECONNABORTED : 0);
  end(transfer);
}

void Wire::report(Transfer& transfer, int error) {
  if (transfer.operation == nullptr) return;
  if (transfer.kind == Posted::Kind::Message) {
    world_.check(
        transfer.copy.empty() || std::memcmp(transfer.copy.data(), transfer.source.data(), transfer.copy.size()) == 0,
        "the buffer of t{} changed before its completion", transfer.id);
  }
  if (transfer.kind != Posted::Kind::Message || error != 0)
    world_.record("t{} completes with error {}", transfer.id, error);
  if (deliveryObserver_ && error == 0 && transfer.kind != Posted::Kind::Message &&
      deliveredSources_.insert(transfer.source.data()).second)
    deliveryObserver_(transfer.from->link->host, transfer.to->link->host);
  --pendingPosts(*transfer.from, *transfer.to);
  transfer.from->complete(std::exchange(transfer.operation, nullptr), 0, error);
}

// Completes the sender's operation with an error. The bytes may be in the network already, and land however much later.
void Wire::giveUp(const TransferPtr& transfer, int error) {
  if (transfer->over || transfer->givenUp) return;
  transfer->givenUp = true;
  if (quirks_.lossEndsAPath && transfer->kind == Posted::Kind::Message)
    transfer->from->lostPeers.insert(transfer->to->id);
  report(*transfer, error);
  Connection& connection = *transfer->connection;
  const bool blocks = streamOf(*transfer).blocker == transfer.get();
  // The end of a TCP connection is stuck behind the message too, so the receiver never learns of it.
  if (blocks && traits_.cheapEndpoints) killConnection(connection);
  if (transfer->kind == Posted::Kind::Connect || (connection.dead && transfer->from->open))
    connection.state = Connection::State::Down;
  if (transfer->kind == Posted::Kind::Connect || blocks || connection.dead || !canLand(*transfer) ||
      world_.random().chance(0.4))
    return end(*transfer);
  // With fenceLeaks the source may be that of a finished send, which checkNoLateAccess has already reported.
  if (quirks_.fenceLeaks) ASAN_UNPOISON_MEMORY_REGION(transfer->source.data(), transfer->source.size());
  if (transfer->kind != Posted::Kind::Message) transfer->copy.assign(transfer->source.begin(), transfer->source.end());
  transfer->source = transfer->copy;
}

void Wire::giveUpAfter(Time delay, const TransferPtr& transfer, int error) {
  if (std::exchange(transfer->failureScheduled, true)) return;
  world_.after(delay, [this, transfer, error] { giveUp(transfer, error); });
}

void Wire::breakConnection(Connection& connection) {
  connection.state = Connection::State::Down;
  for (const TransferPtr& transfer : std::vector(transfers_.begin(), transfers_.end())) {
    if (transfer->connection != &connection) continue;
    world_.record("t{} is on a connection that breaks", transfer->id);
    giveUp(transfer, ECONNRESET);
  }
}

void Wire::end(Transfer& transfer) {
  if (std::exchange(transfer.over, true)) return;
  if (transfer.receiver != nullptr) transfer.to->complete(std::exchange(transfer.receiver, nullptr), 0, ENOTCONN);
  if (transfer.tookReceive && !transfer.connection->dead) {
    if (const auto receive = transfer.to->takeHeld(transfer.id)) transfer.to->complete(receive->operation, 0, ENOTCONN);
  }
  if (Stream& stream = streamOf(transfer); stream.blocker == &transfer) unblock(stream);
  transfers_.erase(transfer.place);
}

}  // namespace weft::sim
