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
#include <vector>

#include "base/list.h"
#include "fabric/fabric.h"
#include "link/setup.h"

namespace weft::link {

// A lane, or a loopback connection, that uses a LaneEndpoint.
class EndpointUser : public Interface, public base::Link<> {
 public:
  // Someone else has closed the endpoint, which had this address.
  virtual void onEndpointClosed(const fabric::Address& address) = 0;
};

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

  // Orphaned posts are those of a dropped lane that are still pending here. They may yet read their source.
  void markOrphanedPosts() { hasOrphanedPosts_ = true; }
  [[nodiscard]] bool hasOrphanedPosts() const { return hasOrphanedPosts_; }

 private:
  std::unique_ptr<fabric::Endpoint> endpoint_;
  size_t domain_;
  base::List<EndpointUser> users_;
  bool hasOrphanedPosts_ = false;
};

enum class Direction : uint8_t { Inbound, Outbound };

class Endpoints {
 public:
  explicit Endpoints(const Setup& setup);

  // The workers' domains, or without workers the one that carries control packets.
  [[nodiscard]] const std::vector<fabric::Domain*>& laneDomains() const { return laneDomains_; }
  [[nodiscard]] bool areShared() const { return !controlDomain_.traits().cheapEndpoints; }

  Result<std::unique_ptr<fabric::Endpoint>> openInControlDomain(size_t nic);
  // Consecutive values of `workerHint` get different workers.
  Result<std::shared_ptr<LaneEndpoint>> forLane(Direction direction, size_t nic, size_t workerHint);
  // Closes the shared endpoints that have orphaned posts, which is the only way to cancel those.
  void cancelOrphanedPosts();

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
