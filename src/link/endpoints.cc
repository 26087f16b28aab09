#include "link/endpoints.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/overlap.h"
#include "base/try.h"

namespace weft::link {
namespace {

// The address of a peer that was given up while silent is never reinstated, so in the end the oldest must make room.
constexpr size_t kMostRetired = 4096;

// A protocol that posts receives has only one lane, which goes to the worker if there is one.
std::vector<fabric::Domain*> laneDomainsOf(const Setup& setup, bool postsReceives) {
  std::vector<fabric::Domain*> domains = setup.workers;
  if (domains.size() < (postsReceives ? 1 : laneThreads(domains.size()))) domains.insert(domains.begin(), setup.domain);
  return domains;
}

}  // namespace

void LaneEndpoint::close() {
  if (!endpoint_) return;
  const fabric::Address address = endpoint_->address();
  endpoint_.reset();
  while (EndpointUser* user = users_.popFront()) user->onEndpointClosed(address);
}

void LaneEndpoint::removeAddressLater(fabric::PeerAddr peer) noexcept try {
  orphanedAddresses_.push_back(peer);
} catch (const std::bad_alloc&) {  // the address then stays until the endpoint closes
}

void LaneEndpoint::tick() {
  if (!isOpen() || !orphanedPosts_.empty()) return;
  for (const fabric::PeerAddr peer : orphanedAddresses_) endpoint_->removeAddress(peer);
  orphanedAddresses_.clear();
}

Endpoints::Endpoints(const Setup& setup, bool postsReceives)
    : controlDomain_(*setup.domain), laneDomains_(laneDomainsOf(setup, postsReceives)) {
  retired_.reserve(kMostRetired);  // a fence must not fail for lack of memory
}

Result<std::unique_ptr<fabric::Endpoint>> Endpoints::openInControlDomain(size_t nic, fabric::EndpointUse use) {
  return controlDomain_.openEndpointFor(use, nic, retired_);
}

Result<std::shared_ptr<LaneEndpoint>> Endpoints::forLane(Direction direction, size_t nic, size_t workerHint) {
  std::shared_ptr<LaneEndpoint>& shared = (direction == Direction::Inbound ? sharedInbound_ : sharedOutbound_).at(nic);
  if (shared && shared->isOpen()) return shared;

  const size_t domain = workerHint % laneDomains_.size();
  const auto use = direction == Direction::Inbound ? fabric::EndpointUse::Receiving : fabric::EndpointUse::Sending;
  std::unique_ptr<fabric::Endpoint> endpoint = WEFT_TRY(laneDomains_[domain]->openEndpointFor(use, nic, retired_));
  if (direction == Direction::Inbound) WEFT_TRY(endpoint->enableWrites());
  auto laneEndpoint = std::make_shared<LaneEndpoint>(std::move(endpoint), domain);
  if (areShared()) shared = laneEndpoint;
  return laneEndpoint;
}

void Endpoints::cancelOrphanedPosts(std::span<const std::byte> source) {
  const auto readsIt = [&](const LanePost& post) { return base::overlap(post.source, source); };
  for (std::shared_ptr<LaneEndpoint>& shared : sharedOutbound_) {
    if (shared && shared->orphanedPosts().find(readsIt) != nullptr) std::exchange(shared, nullptr)->close();
  }
}

void Endpoints::cancelAllOrphanedPosts() {
  for (const std::shared_ptr<LaneEndpoint>& endpoint : sharedOutbound_) {
    if (endpoint && endpoint->isOpen() && !endpoint->orphanedPosts().empty()) endpoint->close();
  }
}

void Endpoints::tick() {
  for (const std::shared_ptr<LaneEndpoint>& shared : sharedOutbound_) {
    if (shared) shared->tick();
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
