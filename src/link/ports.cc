#include "link/ports.h"

#include <algorithm>
#include <utility>

namespace weft::link {
namespace {

// Peers that were given up while silent never answer. The oldest of their addresses make room in the end.
constexpr size_t kMostRetired = 4096;

}  // namespace

void LanePort::close() {
  if (!port_) return;
  const fabric::Address address = port_->address();
  port_.reset();
  while (Tenant* tenant = tenants_.popFront()) tenant->onEvicted(address);
}

Ports::Ports(const Setup& setup)
    : controlDomain_(*setup.domain), laneDomains_(setup.workers.empty() ? std::vector{setup.domain} : setup.workers) {
  retired_.reserve(kMostRetired);  // a fence must not fail for lack of memory
}

Result<std::unique_ptr<fabric::Port>> Ports::openInControlDomain(size_t nic) {
  return controlDomain_.openPort(nic, retired_);
}

Result<std::shared_ptr<LanePort>> Ports::forLane(Direction direction, size_t nic, size_t spread) {
  std::shared_ptr<LanePort>& shared = (direction == Direction::Inbound ? sharedInbound_ : sharedOutbound_).at(nic);
  if (shared && shared->isOpen()) return shared;

  const size_t domain = spread % laneDomains_.size();
  Result<std::unique_ptr<fabric::Port>> port = laneDomains_[domain]->openPort(nic, retired_);
  if (!port) return failure(port.error());
  if (direction == Direction::Inbound) {
    if (const Result<void> exposed = (*port)->takeWrites(); !exposed) return failure(exposed.error());
  }
  auto lanePort = std::make_shared<LanePort>(std::move(*port), domain);
  if (areShared()) shared = lanePort;
  return lanePort;
}

void Ports::recallStrays() {
  for (std::shared_ptr<LanePort>& shared : sharedOutbound_) {
    if (shared && shared->hasStrays()) std::exchange(shared, nullptr)->close();
  }
}

void Ports::retire(const fabric::Address& address) {
  if (retired_.size() == kMostRetired) retired_.erase(retired_.begin());
  retired_.push_back(address);
}

void Ports::reinstate(const fabric::Address& address) {
  const auto found = std::find(retired_.begin(), retired_.end(), address);
  if (found != retired_.end()) retired_.erase(found);
}

}  // namespace weft::link
