#include "sim/port.h"

#include <algorithm>

#include "sim/allocations.h"

namespace weft::sim {

using fabric::Buffer;
using fabric::Operation;
using fabric::Posting;
using fabric::Route;

Port::~Port() {
  const Running running(Running::Code::Simulator);
  carrier_.close(endpoint_);
}

Result<Route> Port::addRoute(const fabric::Address& remote) {
  const Running running(Running::Code::Simulator);
  if (remote.size != address().size) return failure(Status::RemoteError, "not an address of the simulated fabric");
  auto entry = std::find_if(routes_.begin(), routes_.end(),
                            [&](const RouteEntry& route) { return route.uses > 0 && route.address == remote; });
  if (entry == routes_.end()) entry = routes_.insert(entry, {remote});
  ++entry->uses;
  return static_cast<Route>(entry - routes_.begin());
}

void Port::removeRoute(Route route) {
  if (checkRoute(route)) --routes_[route].uses;
}

Result<void> Port::takeWrites() {
  world_.check(carrier_.traits().cheapPorts || !carrier_.anyTakesWrites(*endpoint_.link),
               "p{} is the second port of its NIC to take writes", endpoint_.id);
  endpoint_.takesWrites = true;
  return {};
}

Posting Port::send(Route to, const Buffer& message, Operation& operation) {
  world_.check(!Gpus::holderOf(message.data), "an untagged send was posted from GPU memory");
  return post(to, message, carrier_.traits().maxSendBytes, {.kind = Posted::Kind::Message, .operation = &operation});
}

Posting Port::receive(const Buffer& space, Operation& operation) {
  const Running running(Running::Code::Simulator);
  const Buffer admitted = endpoint_.domain->admit(space);
  if (endpoint_.open) endpoint_.post({admitted, &operation});
  return endpoint_.open ? Posting::Pending : Posting::Failed;
}

Posting Port::write(Route to, const Buffer& source, const fabric::WriteTarget& target, Operation& operation) {
  world_.check(carrier_.traits().hasWrites, "a write was posted on a provider without writes");
  return post(to, source, carrier_.traits().maxBulkBytes,
              {.kind = Posted::Kind::Write, .operation = &operation, .target = target});
}

Posting Port::read(Route from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) {
  const Running running(Running::Code::Simulator);
  const Buffer admitted = endpoint_.domain->admit(space);
  world_.check(carrier_.traits().takesGpuMemory, "a read was posted on a provider without reads");
  world_.check(space.bytes <= carrier_.traits().maxBulkBytes, "a read of {} bytes is too large", space.bytes);
  if (!checkRoute(from) || !endpoint_.open || !world_.failure().empty()) return Posting::Failed;
  return carrier_.postRead(endpoint_, routes_[from].address, {admitted.data, admitted.bytes}, source, operation);
}

Posting Port::sendTagged(Route to, const Buffer& message, uint64_t tag, Operation& operation) {
  checkTag(tag);
  return post(to, message, carrier_.traits().maxBulkBytes,
              {.kind = Posted::Kind::Tagged, .operation = &operation, .tag = tag});
}

Posting Port::receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) {
  const Running running(Running::Code::Simulator);
  checkTag(tag);
  const Buffer admitted = endpoint_.domain->admit(space);
  world_.check(space.bytes <= carrier_.traits().maxBulkBytes, "a tagged receive of {} bytes is too large", space.bytes);
  if (!endpoint_.open) return Posting::Failed;
  if (carrier_.isBusy(endpoint_)) return Posting::Busy;
  world_.record("p{} awaits tag {:x}", endpoint_.id, tag);
  endpoint_.taggedReceives.push_back({admitted, &operation, tag});
  return Posting::Pending;
}

bool Port::checkRoute(Route route) {
  return world_.check(route < routes_.size() && routes_[route].uses > 0, "p{} has no route {}", endpoint_.id, route);
}

void Port::checkTag(uint64_t tag) {
  world_.check(carrier_.traits().hasTags, "a tag was used on a provider without tags");
  world_.check(tag >> 48 == 0, "tag {:x} has more than 48 bits", tag);
}

Posting Port::post(Route to, const Buffer& given, size_t limit, const Posted& posted) {
  const Running running(Running::Code::Simulator);
  const Buffer source = endpoint_.domain->admit(given);
  endpoint_.domain->arena().checkSource({source.data, source.bytes});
  world_.check(source.bytes <= limit, "{} bytes were posted where the provider takes {}", source.bytes, limit);
  if (!checkRoute(to) || !endpoint_.open || !world_.failure().empty()) return Posting::Failed;
  return carrier_.post(endpoint_, routes_[to].address, {source.data, source.bytes}, posted);
}

}  // namespace weft::sim
