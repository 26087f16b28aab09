#include "sim/wire.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/crc32c.h"
#include "stripe/packed_stripe.h"
#include "stripe/wire.h"

namespace weft::sim {
namespace {

using fabric::Address;
using fabric::PostResult;
using Kind = Posted::Kind;

Address addressNumber(size_t number) {
  Address address{.size = sizeof number};
  std::memcpy(address.bytes.data(), &number, sizeof number);
  return address;
}

size_t numberOf(const Address& address) {
  size_t number = 0;
  std::memcpy(&number, address.bytes.data(), sizeof number);
  return number;
}

}  // namespace

Address Wire::chooseAddress(const Link& link, std::span<const Address> retired) {
  if (quirks_.reusesAddresses) {
    for (const EndpointState* last : latestAtAddress_) {
      const bool isRetired = std::find(retired.begin(), retired.end(), last->address) != retired.end();
      if (!last->open && last->link == &link && !isRetired) return last->address;
    }
  }
  latestAtAddress_.push_back(nullptr);
  return addressNumber(latestAtAddress_.size() - 1);
}

EndpointState& Wire::open(Domain& domain, Link& link, std::span<const Address> retired) {
  EndpointState& endpoint = endpoints_.emplace_back();
  endpoint.id = endpoints_.size() - 1;
  endpoint.domain = &domain;
  endpoint.link = &link;
  ++openEndpoints_[link.host];
  endpoint.address = chooseAddress(link, retired);
  endpoint.inheritedAddress = std::exchange(latestAtAddress_[numberOf(endpoint.address)], &endpoint) != nullptr;
  if (endpoint.inheritedAddress) world_.mark(Mark::AddressReused);
  world_.record("h{} opens e{} on nic{} at address {}", link.host, endpoint.id, link.index, numberOf(endpoint.address));
  return endpoint;
}

void Wire::close(EndpointState& endpoint) {
  if (!endpoint.open) return;
  world_.record("h{} closes e{}", endpoint.link->host, endpoint.id);
  endpoint.close();
  --openEndpoints_[endpoint.link->host];
  std::erase(closingLate_, &endpoint);
  for (const ReadPtr& read : std::vector(reads_)) {
    if (read->from == &endpoint) endRead(read, ECANCELED);
  }
  for (const TransferPtr& transfer : std::vector(transfers_.begin(), transfers_.end())) {
    if (transfer->to == &endpoint && transfer->receiver != nullptr) {
      endpoint.complete(std::exchange(transfer->receiver, nullptr), 0, ECANCELED);
    }
    if (transfer->from == &endpoint) giveUp(transfer, ECANCELED);
    // The kernel rejects transfers to a closed endpoint even if the process no longer polls.
    if (transfer->to == &endpoint && !transfer->arrived) travelAfter(world_.random().spread(10us, 100ms), transfer);
  }
}

void Wire::destroy(EndpointState& endpoint) {
  const bool stopsAtOnce = (endpoint.takesWrites && traits_.hasWrites) || !endpoint.receives.empty();
  if (!traits_.closesLate || !endpoint.open || stopsAtOnce || world_.random().chance(0.3)) return close(endpoint);
  world_.record("h{} will close e{} late", endpoint.link->host, endpoint.id);
  endpoint.isClosingLate = true;
  closingLate_.push_back(&endpoint);
  for (const EndpointState::Receive& receive : std::exchange(endpoint.taggedReceives, {})) {
    endpoint.complete(receive.operation, 0, ECANCELED);
  }
  world_.after(world_.random().spread(10us, 50ms), [this, &endpoint] { close(endpoint); });
}

bool Wire::holds(const Domain& domain, std::span<const std::byte> bytes, bool release) {
  const auto overlaps = [&](const std::byte* data, size_t size) {
    return size > 0 && !bytes.empty() && data < bytes.data() + bytes.size() && bytes.data() < data + size;
  };
  bool any = false;
  for (EndpointState* endpoint : std::vector(closingLate_)) {
    const auto usesThem = [&](const TransferPtr& transfer) {
      const size_t size = transfer->source.size();
      return (transfer->from == endpoint && transfer->operation != nullptr &&
              overlaps(transfer->source.data(), size)) ||
             (transfer->to == endpoint && transfer->receiver != nullptr && overlaps(transfer->destination, size));
    };
    const auto isHeld = [&](const auto& held) { return overlaps(held.receive.space.data, held.receive.space.bytes); };
    const auto readsIntoThem = [&](const ReadPtr& read) {
      return read->from == endpoint && overlaps(read->space.data(), read->space.size());
    };
    if (endpoint->domain != &domain) continue;
    if (std::ranges::none_of(transfers_, usesThem) && std::ranges::none_of(endpoint->held, isHeld) &&
        std::ranges::none_of(reads_, readsIntoThem))
      continue;
    any = true;
    world_.mark(Mark::ClosedLateOnABuffer);
    if (release) close(*endpoint);
  }
  return any;
}

void Wire::closeLateOnes(const Domain& domain) {
  for (EndpointState* endpoint : std::vector(closingLate_)) {
    if (endpoint->domain == &domain) close(*endpoint);
  }
}

void Wire::closeAll(size_t host) {
  endedHosts_.insert(host);
  for (EndpointState& endpoint : endpoints_) {
    if (endpoint.link->host == host) close(endpoint);
  }
}

bool Wire::anyTakesWrites(const Link& link) const {
  return std::any_of(endpoints_.begin(), endpoints_.end(), [&](const EndpointState& endpoint) {
    return endpoint.open && !endpoint.isClosingLate && endpoint.takesWrites && endpoint.link == &link;
  });
}

std::set<size_t> Wire::peersOf(size_t host) const {
  std::set<size_t> peers;
  for (const auto& [ids, connection] : latestConnections_) {
    const size_t one = endpoints_[ids.first].link->host;
    const size_t other = endpoints_[ids.second].link->host;
    if (one == host || other == host) peers.insert(one == host ? other : one);
  }
  return peers;
}

EndpointState* Wire::find(const Address& address) {
  return numberOf(address) < latestAtAddress_.size() ? latestAtAddress_[numberOf(address)] : nullptr;
}

size_t& Wire::pendingPosts(EndpointState& from, const EndpointState& to) const {
  return traits_.queuePerPeer ? from.pendingPostsTo[to.id] : from.pendingPosts;
}

bool Wire::isBusy(EndpointState& endpoint) {
  if (world_.now() < endpoint.busyUntil) return true;
  if (!world_.random().chance(hazards_.busyBurst)) return false;
  endpoint.busyUntil = world_.now() + world_.random().spread(1us, 50ms);
  return true;
}

PostResult Wire::post(EndpointState& from, const Address& to, std::span<const std::byte> source, const Posted& posted) {
  EndpointState* target = find(to);
  if (target == nullptr || (from.link->loudCuts > 0 && world_.random().chance(0.5))) return PostResult::Failed;
  if (from.lostPeers.contains(target->id)) return PostResult::Failed;
  if (pendingPosts(from, *target) >= quirks_.queueDepth || isBusy(from) || !connect(from, *target))
    return PostResult::Busy;

  const TransferPtr transfer = launch(from, *target, source, posted);
  if (posted.kind == Kind::Message) return postMessage(transfer);
  transfer->checksum = checksumOf(*transfer);
  if (stripe::canPack(traits_) && stripe::ImmediateData::decode(posted.target.immediate).isPacked) {
    transfer->packedAs = posted.target.immediate;
  }
  checkTarget(*transfer);
  return PostResult::Pending;
}

uint32_t Wire::checksumOf(const Transfer& transfer) const {
  if (!traits_.needsChecksums) return 0;
  if (transfer.kind == Kind::Tagged) return base::crc32c(transfer.source, static_cast<uint32_t>(transfer.tag));
  return traits_.hasImmediateData ? base::crc32c(transfer.source, transfer.target.immediate) : 0;
}

Wire::Connection& Wire::connectionBetween(const EndpointState& one, const EndpointState& other) {
  Connection*& latest = latestConnections_[std::minmax(one.id, other.id)];
  if (latest == nullptr || (latest->dead && latest->state == Connection::State::Down))
    latest = &connections_.emplace_back();
  return *latest;
}

bool Wire::connect(EndpointState& from, EndpointState& to) {
  if (!quirks_.connects) return true;
  Connection& connection = connectionBetween(from, to);
  if (connection.state == Connection::State::Down && to.open) {
    connection.state = Connection::State::Connecting;
    launch(from, to, {}, {});
  }
  return connection.state == Connection::State::Up;
}

Wire::TransferPtr Wire::launch(EndpointState& from, EndpointState& to, std::span<const std::byte> source,
                               const Posted& posted) {
  auto transfer = std::make_shared<Transfer>();
  static_cast<Posted&>(*transfer) = posted;
  transfer->id = launched_++;
  transfer->from = &from;
  transfer->to = &to;
  transfer->connection = &connectionBetween(from, to);
  transfer->source = source;
  transfer->place = transfers_.insert(transfers_.end(), transfer);
  if (posted.operation != nullptr) ++pendingPosts(from, to);
  const Time queueing = network_.reserve(*from.link, *to.link, source.size());
  travelAfter(queueing + Network::latency(*from.link, *to.link) + jitter(), transfer);
  return transfer;
}

PostResult Wire::postMessage(const TransferPtr& transfer) {
  const std::span<const std::byte> message = transfer->source;
  world_.record("t{}: e{} sends {} bytes to e{}", transfer->id, transfer->from->id, message.size(), transfer->to->id);
  if (observer_) observer_(*transfer->from, *transfer->to, message);
  transfer->copy.assign(message.begin(), message.end());
  if (message.size() <= quirks_.copiedAtOnceBytes) {
    transfer->operation = nullptr;
    --pendingPosts(*transfer->from, *transfer->to);
    return PostResult::Finished;
  }
  if (quirks_.sendsFinishEarly) {
    world_.after(jitter(), [this, transfer] { report(*transfer, 0); });
  }
  return PostResult::Pending;
}

// A sender cannot know that its target has closed, or that a new endpoint has taken over the address. To any other
// endpoint it may send only what that endpoint has granted or posted a receive for.
void Wire::checkTarget(Transfer& transfer) {
  const EndpointState& to = *transfer.to;
  const bool mustBeValid = to.open && !to.isClosingLate && !to.inheritedAddress && !quirks_.peersLie;
  if (transfer.kind == Kind::Tagged) {
    world_.record("t{}: e{} sends {} bytes to e{} with tag {:x}", transfer.id, transfer.from->id,
                  transfer.source.size(), to.id, transfer.tag);
    if (!tagsSent_.emplace(to.link->host, transfer.tag).second) world_.mark(Mark::PieceResent);
    const bool awaited =
        std::any_of(to.taggedReceives.begin(), to.taggedReceives.end(),
                    [&](const EndpointState::Receive& receive) { return receive.tag == transfer.tag; });
    world_.check(awaited || !mustBeValid, "tag {:x} was sent before its receive was posted", transfer.tag);
    return;
  }
  world_.record("t{}: e{} writes {} bytes to e{} with immediate {:x}", transfer.id, transfer.from->id,
                transfer.source.size(), to.id, transfer.target.immediate);
  const Region* region = to.domain->regionWith(transfer.target.key, to.link->index);
  if (region != nullptr) transfer.destination = region->resolve(transfer.target.address, transfer.source.size());
  world_.check(traits_.needsChecksums || transfer.target.mask == 0, "t{} has a mask without checksums", transfer.id);
  world_.check(!mustBeValid || region == nullptr || region->takesWritesYet(), "t{} comes before its region is ready",
               transfer.id);
  world_.check(!mustBeValid || to.takesWrites, "t{} is aimed at an endpoint that takes no writes", transfer.id);
  world_.check(!mustBeValid || to.domain->everHad(transfer.target.key), "t{} uses a key that never existed",
               transfer.id);
  world_.check(!mustBeValid || region == nullptr || transfer.destination != nullptr, "t{} misses its region",
               transfer.id);
}

bool Wire::canLand(const Transfer& transfer) const {
  if (transfer.arrived || !accepts(transfer)) return false;
  // Destroying the endpoint has cancelled the receives that no message had met, and no more can be posted.
  if (transfer.kind == Kind::Tagged && transfer.to->isClosingLate && transfer.receiver == nullptr) return false;
  return transfer.kind != Kind::Write || transfer.landed > 0 || quirks_.keysOutliveRegions ||
         transfer.to->domain->regionWith(transfer.target.key, transfer.to->link->index) != nullptr;
}

void Wire::checkNoLateAccess(const Block& block, size_t host) {
  for (const TransferPtr& transfer : transfers_) {
    const size_t bytes = transfer->source.size();
    if (transfer->destination != nullptr && block.overlaps(transfer->destination, bytes)) {
      world_.check(!canLand(*transfer), "late write: t{} can still land in m{}", transfer->id, block.name);
    }
    if (transfer->operation != nullptr && block.overlaps(transfer->source.data(), bytes)) {
      world_.check(transfer->arrived || (block.state == Block::State::Finished && !canLand(*transfer)),
                   "late read: t{} can still read m{}", transfer->id, block.name);
    }
  }
  for (const ReadPtr& read : reads_) {
    world_.check(!block.overlaps(read->space.data(), read->space.size()), "late write: t{} can still land in m{}",
                 read->id, block.name);
  }
  for (const EndpointState* endpoint : latestAtAddress_) {
    if (endpoint->link->host != host) continue;
    for (const EndpointState::Receive& receive : endpoint->taggedReceives) {
      world_.check(!block.overlaps(receive.space.data, receive.space.bytes),
                   "late write: a tagged receive into m{} is still posted", block.name);
    }
    for (const EndpointState::HeldReceive& held : endpoint->held) {
      world_.check(!block.overlaps(held.receive.space.data, held.receive.space.bytes),
                   "late write: t{} still holds a tagged receive into m{}", held.transfer, block.name);
    }
  }
}

}  // namespace weft::sim
