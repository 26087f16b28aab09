// A device's endpoints for lanes.
//
// Where endpoints are cheap each lane has its own, and closing it touches nothing else. Elsewhere all lanes share two
// per NIC, one for each direction. With a single one, a fence here would break our outgoing lanes too, their receivers
// would fence in turn, and so on from host to host.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/list.h"
#include "fabric/fabric.h"
#include "link/setup.h"

namespace weft::link {

class OutLane;
struct AwaitsRoom;

// A lane, or a loopback connection, that uses a LaneEndpoint.
class EndpointUser : public Interface, public base::Link<> {
 public:
  // Someone else has closed the endpoint, which had this address.
  virtual void onEndpointClosed(const fabric::Address& address) = 0;
};

// A bulk post on a lane. It lives until its completion has come, even if the lane is dropped first.
class LanePost : public fabric::Operation, public base::Link<> {
 public:
  std::span<const std::byte> source;
};

// The posts of dropped lanes that are still pending in their endpoint, and so may yet read their source.
using OrphanedPosts = base::List<LanePost>;

class LaneEndpoint {
 public:
  LaneEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, size_t domain)
      : endpoint_(std::move(endpoint)), domain_(domain) {}

  [[nodiscard]] bool isOpen() const { return endpoint_ != nullptr; }
  [[nodiscard]] fabric::Endpoint& get() const { return *endpoint_; }
  [[nodiscard]] size_t domain() const { return domain_; }  // an index into Endpoints::laneDomains

  void addUser(EndpointUser& user) { users_.pushBack(user); }
  // For an inbound endpoint this is the fence: see fabric::Endpoint. Tells every user.
  void close();
  [[nodiscard]] bool isQuickToClose() const { return !isOpen() || endpoint_->isQuickToClose(); }

  // The lanes that have no place in the send queue, in the order in which it refused them.
  [[nodiscard]] base::List<OutLane, AwaitsRoom>& awaitingRoom() { return awaitingRoom_; }
  [[nodiscard]] OrphanedPosts& orphanedPosts() { return orphanedPosts_; }
  // Removes the address once no orphaned post can be using it.
  void removeAddressLater(fabric::PeerAddr peer) noexcept;
  void tick();

 private:
  std::unique_ptr<fabric::Endpoint> endpoint_;
  size_t domain_;
  base::List<EndpointUser> users_;
  base::List<OutLane, AwaitsRoom> awaitingRoom_;
  OrphanedPosts orphanedPosts_;
  std::vector<fabric::PeerAddr> orphanedAddresses_;
};

enum class Direction : uint8_t { Inbound, Outbound };

class Endpoints {
 public:
  Endpoints(const Setup& setup, bool postsReceives);

  // The workers' domains, and if those are few the one that carries control packets.
  [[nodiscard]] const std::vector<fabric::Domain*>& laneDomains() const { return laneDomains_; }
  [[nodiscard]] bool areShared() const { return !controlDomain_.traits().cheapEndpoints; }

  Result<std::unique_ptr<fabric::Endpoint>> openInControlDomain(size_t nic, fabric::EndpointUse use);
  // Consecutive values of `workerHint` get different workers.
  Result<std::shared_ptr<LaneEndpoint>> forLane(Direction direction, size_t nic, size_t workerHint);
  // Closes the shared endpoints in which an orphaned post reads from `source`, which is the only way to cancel one. The
  // others stay open: a close makes every peer with a write under way fence, and fences would spread from host to host.
  void cancelOrphanedPosts(std::span<const std::byte> source);
  void cancelAllOrphanedPosts();
  void tick();

  // tcp reconnects by itself. So if we close a lane's endpoint before its sender knows, the sender's writes could land
  // through a new endpoint that happens to get the old address. A retired address is given to no new endpoint.
  void retire(const fabric::Address& address);
  void reinstate(const fabric::Address& address);

 private:
  fabric::Domain& controlDomain_;
  std::vector<fabric::Domain*> laneDomains_;
  std::array<std::shared_ptr<LaneEndpoint>, fabric::kMaxNics> sharedInbound_;
  std::array<std::shared_ptr<LaneEndpoint>, fabric::kMaxNics> sharedOutbound_;
  std::vector<fabric::Address> retired_;
};

}  // namespace weft::link
