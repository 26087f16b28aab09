#include "sim/endpoint.h"

#include <algorithm>

#include "sim/allocations.h"

namespace weft::sim {

using fabric::Buffer;
using fabric::Operation;
using fabric::PeerAddr;
using fabric::PostResult;

Endpoint::~Endpoint() {
  const Running running(Running::Code::Simulator);
  wire_.close(endpoint_);
}

Result<PeerAddr> Endpoint::insertAddress(const fabric::Address& remote) {
  const Running running(Running::Code::Simulator);
  if (remote.size != address().size) return failure(Status::RemoteError, "not an address of the simulated fabric");
  auto entry = std::find_if(routes_.begin(), routes_.end(),
                            [&](const RouteEntry& route) { return route.uses > 0 && route.address == remote; });
  if (entry == routes_.end()) entry = routes_.insert(entry, {remote});
  ++entry->uses;
  return static_cast<PeerAddr>(entry - routes_.begin());
}

void Endpoint::removeAddress(PeerAddr route) {
  if (checkRoute(route)) --routes_[route].uses;
}

Result<void> Endpoint::enableWrites() {
  world_.check(wire_.traits().cheapEndpoints || !wire_.anyTakesWrites(*endpoint_.link),
               "p{} is the second port of its NIC to take writes", endpoint_.id);
  endpoint_.takesWrites = true;
  return {};
}

PostResult Endpoint::send(PeerAddr to, const Buffer& message, Operation& operation) {
  world_.check(!Gpus::holderOf(message.data), "an untagged send was posted from GPU memory");
  return post(to, message, wire_.traits().maxSendBytes, {.kind = Posted::Kind::Message, .operation = &operation});
}

PostResult Endpoint::receive(const Buffer& space, Operation& operation) {
  const Running running(Running::Code::Simulator);
  const Buffer admitted = endpoint_.domain->admit(space);
  if (endpoint_.open) endpoint_.post({admitted, &operation});
  return endpoint_.open ? PostResult::Pending : PostResult::Failed;
}

PostResult Endpoint::write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target, Operation& operation) {
  world_.check(wire_.traits().hasWrites, "a write was posted on a provider without writes");
  return post(to, source, wire_.traits().maxBulkBytes,
              {.kind = Posted::Kind::Write, .operation = &operation, .target = target});
}

PostResult Endpoint::read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) {
  const Running running(Running::Code::Simulator);
  const Buffer admitted = endpoint_.domain->admit(space);
  world_.check(wire_.traits().takesGpuMemory, "a read was posted on a provider without reads");
  world_.check(space.bytes <= wire_.traits().maxBulkBytes, "a read of {} bytes is too large", space.bytes);
  if (!checkRoute(from) || !endpoint_.open || !world_.failure().empty()) return PostResult::Failed;
  return wire_.postRead(endpoint_, routes_[from].address, {admitted.data, admitted.bytes}, source, operation);
}

PostResult Endpoint::sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) {
  checkTag(tag);
  return post(to, message, wire_.traits().maxBulkBytes,
              {.kind = Posted::Kind::Tagged, .operation = &operation, .tag = tag});
}

PostResult Endpoint::receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) {
  const Running running(Running::Code::Simulator);
  checkTag(tag);
  const Buffer admitted = endpoint_.domain->admit(space);
  world_.check(space.bytes <= wire_.traits().maxBulkBytes, "a tagged receive of {} bytes is too large", space.bytes);
  if (!endpoint_.open) return PostResult::Failed;
  if (wire_.isBusy(endpoint_)) return PostResult::Busy;
  world_.record("p{} awaits tag {:x}", endpoint_.id, tag);
  endpoint_.taggedReceives.push_back({admitted, &operation, tag});
  return PostResult::Pending;
}

bool Endpoint::checkRoute(PeerAddr route) {
  return world_.check(route < routes_.size() && routes_[route].uses > 0, "p{} has no route {}", endpoint_.id, route);
}

void Endpoint::checkTag(uint64_t tag) {
  world_.check(wire_.traits().hasTags, "a tag was used on a provider without tags");
  world_.check(tag >> 48 == 0, "tag {:x} has more than 48 bits", tag);
}

PostResult Endpoint::post(PeerAddr to, const Buffer& given, size_t limit, const Posted& posted) {
  const Running running(Running::Code::Simulator);
  const Buffer source = endpoint_.domain->admit(given);
  endpoint_.domain->arena().checkSource({source.data, source.bytes});
  world_.check(source.bytes <= limit, "{} bytes were posted where the provider takes {}", source.bytes, limit);
  if (!checkRoute(to) || !endpoint_.open || !world_.failure().empty()) return PostResult::Failed;
  return wire_.post(endpoint_, routes_[to].address, {source.data, source.bytes}, posted);
}

}  // namespace weft::sim
