#include "link/endpoints.h"

#include <algorithm>
#include <utility>

namespace weft::link {
namespace {

// Peers that were given up while silent never answer. The oldest of their addresses make room in the end.
constexpr size_t kMostRetired = 4096;

}  // namespace

void LaneEndpoint::close() {
  if (!endpoint_) return;
  const fabric::Address address = endpoint_->address();
  endpoint_.reset();
  while (EndpointUser* user = users_.popFront()) user->onEndpointClosed(address);
}

Endpoints::Endpoints(const Setup& setup)
    : controlDomain_(*setup.domain), laneDomains_(setup.workers.empty() ? std::vector{setup.domain} : setup.workers) {
  retired_.reserve(kMostRetired);  // a fence must not fail for lack of memory
}

Result<std::unique_ptr<fabric::Endpoint>> Endpoints::openInControlDomain(size_t nic) {
  return controlDomain_.openEndpoint(nic, retired_);
}

Result<std::shared_ptr<LaneEndpoint>> Endpoints::forLane(Direction direction, size_t nic, size_t spread) {
  std::shared_ptr<LaneEndpoint>& shared = (direction == Direction::Inbound ? sharedInbound_ : sharedOutbound_).at(nic);
  if (shared && shared->isOpen()) return shared;

  const size_t domain = spread % laneDomains_.size();
  Result<std::unique_ptr<fabric::Endpoint>> endpoint = laneDomains_[domain]->openEndpoint(nic, retired_);
  if (!endpoint) return failure(endpoint.error());
  if (direction == Direction::Inbound) {
    if (const Result<void> exposed = (*endpoint)->enableWrites(); !exposed) return failure(exposed.error());
  }
  auto laneEndpoint = std::make_shared<LaneEndpoint>(std::move(*endpoint), domain);
  if (areShared()) shared = laneEndpoint;
  return laneEndpoint;
}

void Endpoints::cancelOrphanedPosts() {
  for (std::shared_ptr<LaneEndpoint>& shared : sharedOutbound_) {
    if (shared && shared->hasOrphanedPosts()) std::exchange(shared, nullptr)->close();
  }
}

void Endpoints::retire(const fabric::Address& address) {
  if (retired_.size() == kMostRetired) retired_.erase(retired_.begin());
  retired_.push_back(address);
}

void Endpoints::reinstate(const fabric::Address& address) {
  const auto found = std::find(retired_.begin(), retired_.end(), address);
  if (found != retired_.end()) retired_.erase(found);
}

}  // namespace weft::link
