// The part of Wire that carries out gray faults: those under which a link still passes something.
#include <algorithm>
#include <cerrno>
#include <cstring>

#include "sim/domain.h"
#include "sim/wire.h"

namespace weft::sim {

const Fault* Wire::faultOn(const Transfer& transfer, Fault::Kind kind) {
  return Network::faultOn(*transfer.from->link, *transfer.to->link, kind, transfer.source.size());
}

bool Wire::strikes(const Transfer& transfer, Fault::Kind kind) {
  const Fault* fault = faultOn(transfer, kind);
  return fault != nullptr && world_.random().chance(fault->chance);
}

Wire::Stream& Wire::streamOf(const Transfer& transfer) {
  return transfer.connection->streams[transfer.from->id < transfer.to->id ? 0 : 1];
}

bool Wire::isHeldUp(const TransferPtr& transfer) {
  if (Stream& stream = streamOf(*transfer); stream.blocker != nullptr && stream.blocker != transfer.get()) {
    world_.record("t{} waits behind t{}", transfer->id, stream.blocker->id);
    world_.mark(Mark::BlockedBehindLargeMessage);
    stream.behind.push_back(transfer);
    return true;
  }
  if (isStoppedByMtu(transfer)) return true;
  if (transfer->clearedBytes > 0) return false;
  if (strikes(*transfer, Fault::Kind::DyingConnections)) {
    takeReceive(*transfer);
    killConnection(*transfer->connection);
    onDeadConnection(transfer);
    return true;
  }
  return awaitsRetransmission(transfer) || awaitsSlowLink(transfer);
}

bool Wire::isStoppedByMtu(const TransferPtr& transfer) {
  Stream& stream = streamOf(*transfer);
  if (faultOn(*transfer, Fault::Kind::SmallMtu) == nullptr) {
    if (stream.blocker == nullptr) return false;
    transfer->connection->stuckUntil = world_.now() + backOffAfter(world_.now() - stream.blockedSince);
    unblock(stream);
    travelAfter(0s, transfer);
    return true;
  }
  world_.record("t{} is above the MTU", transfer->id);
  if (!quirks_.connects && transfer->kind == Posted::Kind::Message) {
    world_.mark(Mark::LargeDatagramLost);
    finishMessage(transfer);
    return true;
  }
  if (quirks_.connects && !transfer->givenUp && stream.blocker == nullptr) {
    stream.blocker = transfer.get();
    stream.blockedSince = world_.now();
    takeReceive(*transfer);
  }
  if (quirks_.givesUpAfter > 0s) giveUpAfter(quirks_.givesUpAfter, transfer, ETIMEDOUT);
  network_.onChange([this, transfer] { travelAfter(jitter(), transfer); });
  return true;
}

void Wire::unblock(Stream& stream) {
  stream.blocker = nullptr;
  for (const TransferPtr& transfer : std::exchange(stream.behind, {})) travelAfter(jitter(), transfer);
}

// The first bytes of a message pass, and are matched with a receive.
void Wire::takeReceive(Transfer& transfer) {
  EndpointState& to = *transfer.to;
  if (transfer.kind == Posted::Kind::Tagged && transfer.receiver == nullptr) findDestination(transfer);
  if (transfer.kind != Posted::Kind::Message || to.receives.empty() || std::exchange(transfer.tookReceive, true))
    return;
  world_.record("t{} takes a receive of e{}", transfer.id, to.id);
  to.held.push_back({to.receives.front(), transfer.id, transfer.from->link->host, world_.now()});
  to.receives.pop_front();
}

// Neither end is told. The receives that it has taken stay taken until their endpoint closes.
void Wire::killConnection(Connection& connection) {
  connection.dead = true;
  for (const TransferPtr& transfer : transfers_) {
    if (transfer->connection != &connection) continue;
    world_.record("t{} is on a connection that dies", transfer->id);
    if (transfer->tookReceive) world_.mark(Mark::DeadConnectionHeldReceive);
    if (transfer->receiver == nullptr) continue;
    world_.mark(Mark::DeadConnectionHeldTaggedReceive);
    const fabric::Buffer space{transfer->destination, transfer->source.size()};
    transfer->to->held.push_back(
        {{space, std::exchange(transfer->receiver, nullptr)}, transfer->id, transfer->from->link->host, world_.now()});
  }
  for (Stream& stream : connection.streams) unblock(stream);
}

void Wire::onDeadConnection(const TransferPtr& transfer) {
  if (transfer->givenUp) return end(*transfer);
  if (quirks_.givesUpAfter > 0s) giveUpAfter(quirks_.givesUpAfter, transfer, ETIMEDOUT);
}

// TCP mostly learns of a loss from the packets that follow, and otherwise from its timer.
bool Wire::awaitsRetransmission(const TransferPtr& transfer) {
  if (!strikes(*transfer, Fault::Kind::Loss)) return false;
  Time wait = traits_.retransmitsAfter;
  if (wait == 0s) {
    wait = world_.random().chance(0.7) ? 4 * Network::latency(*transfer->from->link, *transfer->to->link) : 200ms;
  }
  world_.record("t{} loses a packet, which is sent again after {} us", transfer->id, wait / 1us);
  world_.mark(Mark::PacketRetransmitted);
  if (quirks_.connects) transfer->connection->stuckUntil = world_.now() + wait;
  travelAfter(wait, transfer);
  return true;
}

// Bulk transfers queue for a slow link piece by piece, so that one whose sender has closed soon stops using it.
bool Wire::awaitsSlowLink(const TransferPtr& transfer) {
  constexpr Time kLongestPiece = 20ms;
  const Fault* fault = faultOn(*transfer, Fault::Kind::Slowness);
  if (fault == nullptr) return false;
  const Link& from = *transfer->from->link;
  const Link& to = *transfer->to->link;
  const auto timeFor = [&](size_t bytes) { return Network::timeToSend(from, to, bytes * fault->slowdown); };
  size_t bytes = transfer->source.size() - transfer->landed;
  while (transfer->kind != Posted::Kind::Message && timeFor(bytes) > kLongestPiece) bytes /= 2;
  transfer->clearedBytes = bytes;

  Time& busyUntil = slowedUntil_[{&from, &to}];
  busyUntil = std::max(busyUntil, world_.now()) + timeFor(bytes);
  if (!fault->lasts) busyUntil = std::min(busyUntil, fault->start + fault->length);
  world_.mark(Mark::TransferSlowed);
  travelAfter(busyUntil - world_.now(), transfer);
  return true;
}

void Wire::damage(std::span<std::byte> bytes) {
  std::byte& victim = bytes[world_.random().below(bytes.size())];
  victim ^= static_cast<std::byte>(world_.random().between(1, 255));
}

void Wire::deliverMaybeDamaged(const Transfer& transfer) {
  if (!strikes(transfer, Fault::Kind::Corruption)) return transfer.to->deliver(transfer.copy);
  world_.record("t{} is damaged", transfer.id);
  world_.mark(Mark::PacketDamaged);
  std::vector<std::byte> damaged = transfer.copy;
  damage(damaged);
  transfer.to->deliver(damaged);
}

// Like libfabric's tcp, the target checks only that the range lies in the region.
void Wire::maybeDamageHeader(Transfer& transfer, const Region& region) {
  Random& random = world_.random();
  const Fault* fault = faultOn(transfer, Fault::Kind::Corruption);
  // A fault that always strikes must let nothing pass, and a misplaced write can, on the bytes of an earlier attempt.
  if (!traits_.needsChecksums || fault == nullptr || fault->chance == 1 || !random.chance(0.6 * fault->chance)) return;
  const size_t bytes = transfer.source.size();
  const uint64_t by = random.chance(0.4) ? uint64_t{1} << random.below(22) : random.between(1, bytes);
  uint64_t address = transfer.target.address;
  if (random.chance(0.25)) {
    transfer.excessBytes = by;
  } else {
    address = random.chance(0.5) ? address + by : address - by;
  }
  world_.record("the header of t{} is damaged: it names {} bytes at {} from their place", transfer.id,
                bytes + transfer.excessBytes, static_cast<int64_t>(address - transfer.target.address));
  transfer.damaged = true;
  transfer.intended = std::exchange(transfer.destination, region.resolve(address, bytes + transfer.excessBytes));
  if (transfer.destination == nullptr) return world_.mark(Mark::WriteOutOfRange);
  if (transfer.excessBytes > 0) return;
  world_.mark(Mark::WriteMisplaced);
  if (std::memcmp(transfer.intended, transfer.source.data(), bytes) == 0) world_.mark(Mark::MisplacedOverSameBytes);
}

// What follows on the connection is taken for more of the write, which therefore never completes.
void Wire::runOver(Transfer& transfer) {
  world_.record("t{} runs over its end", transfer.id);
  world_.mark(Mark::WriteRanOver);
  const std::span<std::byte> behind(transfer.destination + transfer.source.size(), transfer.excessBytes);
  Domain& domain = *transfer.to->domain;
  if (world_.check(domain.isSafeToTouch(behind), "late write: t{} runs into memory that is gone", transfer.id)) {
    const auto following = Arena::contentOf(transfer.id, behind.size(), Content::Noise);
    domain.arena().landMisplaced(behind.data(), following, transfer.intended);
  }
  Connection& connection = *transfer.connection;
  report(transfer, ECONNRESET);
  end(transfer);
  breakConnection(connection);
}

// The arena has checked the piece as it was sent. The damage must be gone when the receive finishes.
void Wire::maybeDamagePiece(Transfer& transfer, std::span<std::byte> piece) {
  if (transfer.damaged || !strikes(transfer, Fault::Kind::Corruption)) return;
  transfer.damaged = true;
  if (transfer.packedAs) world_.mark(Mark::PackedStripeDamaged);
  const bool tagged = transfer.kind == Posted::Kind::Tagged;
  const bool hasChecksum = traits_.needsChecksums && (tagged || traits_.hasImmediateData);
  if (!hasChecksum || world_.random().chance(0.7)) {
    world_.record("t{} is damaged", transfer.id);
    world_.mark(tagged ? Mark::TaggedPieceDamaged : Mark::StripeDamaged);
    return damage(piece);
  }
  const uint32_t bit = 1U << world_.random().below(32);
  if (tagged || world_.random().chance(0.3)) {
    world_.record("the checksum of t{} is damaged", transfer.id);
    world_.mark(Mark::ChecksumDamaged);
    transfer.checksum ^= bit;
  } else {
    transfer.target.immediate ^= bit;
    world_.record("the immediate of t{} is damaged, and is now {:x}", transfer.id, transfer.target.immediate);
    world_.mark(Mark::ImmediateDamaged);
  }
}

}  // namespace weft::sim
