// A device's endpoints other than its control endpoints.
//
// Where endpoints are cheap each lane has its own, and a fence touches nothing else. Elsewhere all peers share two per
// NIC, one for each direction: closing the inbound one then never forces the outbound one shut, so a fence does not
// spread from host to host.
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

// A lane's hold on its endpoint.
class EndpointUser : public Interface, public base::Link<> {
 public:
  // The endpoint has been closed for another tenant's sake.
  virtual void onEndpointClosed(const fabric::Address& address) = 0;
};

class LaneEndpoint {
 public:
  LaneEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, size_t domain)
      : endpoint_(std::move(endpoint)), domain_(domain) {}

  [[nodiscard]] bool isOpen() const { return endpoint_ != nullptr; }
  [[nodiscard]] fabric::Endpoint& endpoint() const { return *endpoint_; }
  [[nodiscard]] size_t domain() const { return domain_; }  // among the lane domains

  void admit(EndpointUser& user) { users_.pushBack(user); }
  // The fence.
  void close();

  // Posts of a lane that was given up are still pending here, and may yet read their source.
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

  [[nodiscard]] const std::vector<fabric::Domain*>& laneDomains() const { return laneDomains_; }
  [[nodiscard]] bool areShared() const { return !controlDomain_.traits().cheapEndpoints; }

  Result<std::unique_ptr<fabric::Endpoint>> openInControlDomain(size_t nic);
  // Consecutive values of `spread` get different workers.
  Result<std::shared_ptr<LaneEndpoint>> forLane(Direction direction, size_t nic, size_t spread);
  // After this, no post that was given up reads its source any more.
  void cancelOrphanedPosts();

  // tcp reconnects by itself, so a sender that does not yet know of a fence could write into a new endpoint that
  // happened to get the old address. Such an address is retired until the sender has answered.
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
