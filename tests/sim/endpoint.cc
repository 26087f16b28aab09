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
  wire_.destroy(endpoint_);
}

Result<PeerAddr> Endpoint::insertAddress(const fabric::Address& remote) {
  const Running running(Running::Code::Simulator);
  if (remote.size != address().size) return failure(Status::RemoteError, "not an address of the simulated fabric");
  auto entry = std::find_if(addresses_.begin(), addresses_.end(),
                            [&](const AddressEntry& known) { return known.uses > 0 && known.address == remote; });
  if (entry == addresses_.end()) entry = addresses_.insert(entry, {remote});
  ++entry->uses;
  return static_cast<PeerAddr>(entry - addresses_.begin());
}

void Endpoint::removeAddress(PeerAddr peerAddr) {
  if (checkPeerAddr(peerAddr)) --addresses_[peerAddr].uses;
}

bool Endpoint::isQuickToClose() {
  constexpr uint64_t kMostSlowAnswers = 12;
  const Running running(Running::Code::Simulator);
  if (!wire_.traits().closesLate || !wire_.traits().hasWrites) return true;
  if (!slowAnswersLeft_) slowAnswersLeft_ = world_.random().chance(0.5) ? 0 : world_.random().below(kMostSlowAnswers);
  if (*slowAnswersLeft_ == 0) return true;
  --*slowAnswersLeft_;
  world_.mark(Mark::FencePutOff);
  return false;
}

Result<void> Endpoint::enableWrites() {
  world_.check(wire_.traits().cheapEndpoints || !wire_.anyTakesWrites(*endpoint_.link),
               "e{} is the second endpoint of its NIC to take writes", endpoint_.id);
  endpoint_.takesWrites = true;
  return {};
}

PostResult Endpoint::send(PeerAddr to, const Buffer& message, Operation& operation) {
  world_.check(!Gpus::holderOf(message.data), "an untagged send was posted from GPU memory");
  return post(to, message, wire_.traits().maxSendBytes, {.kind = Posted::Kind::Message, .operation = &operation});
}

PostResult Endpoint::receive(const Buffer& space, Operation& operation) {
  const Running running(Running::Code::Simulator);
  const Buffer resolved = endpoint_.domain->checkBuffer(space);
  if (endpoint_.open) endpoint_.post({resolved, &operation});
  return endpoint_.open ? PostResult::Pending : PostResult::Failed;
}

PostResult Endpoint::write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target, Operation& operation) {
  world_.check(wire_.traits().hasWrites, "a write was posted on a provider without writes");
  return post(to, source, wire_.traits().maxBulkBytes,
              {.kind = Posted::Kind::Write, .operation = &operation, .target = target});
}

PostResult Endpoint::read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) {
  const Running running(Running::Code::Simulator);
  const Buffer resolved = endpoint_.domain->checkBuffer(space);
  world_.check(wire_.traits().takesGpuMemory, "a read was posted on a provider without reads");
  world_.check(space.bytes <= wire_.traits().maxBulkBytes, "a read of {} bytes is too large", space.bytes);
  if (!checkPeerAddr(from) || !endpoint_.open || !world_.failure().empty()) return PostResult::Failed;
  return wire_.postRead(endpoint_, addresses_[from].address, {resolved.data, resolved.bytes}, source, operation);
}

PostResult Endpoint::sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) {
  checkTag(tag);
  return post(to, message, wire_.traits().maxBulkBytes,
              {.kind = Posted::Kind::Tagged, .operation = &operation, .tag = tag});
}

PostResult Endpoint::receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) {
  const Running running(Running::Code::Simulator);
  checkTag(tag);
  const Buffer resolved = endpoint_.domain->checkBuffer(space);
  world_.check(space.bytes <= wire_.traits().maxBulkBytes, "a tagged receive of {} bytes is too large", space.bytes);
  if (!endpoint_.open) return PostResult::Failed;
  if (wire_.isBusy(endpoint_)) return PostResult::Busy;
  world_.record("e{} awaits tag {:x}", endpoint_.id, tag);
  endpoint_.taggedReceives.push_back({resolved, &operation, tag});
  return PostResult::Pending;
}

bool Endpoint::checkPeerAddr(PeerAddr peerAddr) {
  return world_.check(peerAddr < addresses_.size() && addresses_[peerAddr].uses > 0, "e{} has no peer address {}",
                      endpoint_.id, peerAddr);
}

void Endpoint::checkTag(uint64_t tag) {
  world_.check(wire_.traits().hasTags, "a tag was used on a provider without tags");
  world_.check(tag >> 48 == 0, "tag {:x} has more than 48 bits", tag);
}

PostResult Endpoint::post(PeerAddr to, const Buffer& given, size_t limit, const Posted& posted) {
  const Running running(Running::Code::Simulator);
  const Buffer source = endpoint_.domain->checkBuffer(given);
  endpoint_.domain->arena().checkSource({source.data, source.bytes});
  world_.check(source.bytes <= limit, "{} bytes were posted where the provider takes {}", source.bytes, limit);
  if (!checkPeerAddr(to) || !endpoint_.open || !world_.failure().empty()) return PostResult::Failed;
  return wire_.post(endpoint_, addresses_[to].address, {source.data, source.bytes}, posted);
}

}  // namespace weft::sim
