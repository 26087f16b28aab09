// A device's ports other than its control ports.
//
// Where ports are cheap each lane has its own, and a fence touches nothing else. Elsewhere all peers share two per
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

// A lane's hold on its port.
class Tenant : public Interface, public base::Link<> {
 public:
  // The port has been closed for another tenant's sake.
  virtual void onEvicted(const fabric::Address& address) = 0;
};

class LanePort {
 public:
  LanePort(std::unique_ptr<fabric::Port> port, size_t domain) : port_(std::move(port)), domain_(domain) {}

  [[nodiscard]] bool isOpen() const { return port_ != nullptr; }
  [[nodiscard]] fabric::Port& port() const { return *port_; }
  [[nodiscard]] size_t domain() const { return domain_; }  // among the lane domains

  void admit(Tenant& tenant) { tenants_.pushBack(tenant); }
  // The fence.
  void close();

  // Posts of a lane that was given up are still pending here, and may yet read their source.
  void markStrays() { hasStrays_ = true; }
  [[nodiscard]] bool hasStrays() const { return hasStrays_; }

 private:
  std::unique_ptr<fabric::Port> port_;
  size_t domain_;
  base::List<Tenant> tenants_;
  bool hasStrays_ = false;
};

enum class Direction : uint8_t { Inbound, Outbound };

class Ports {
 public:
  explicit Ports(const Setup& setup);

  [[nodiscard]] const std::vector<fabric::Domain*>& laneDomains() const { return laneDomains_; }
  [[nodiscard]] bool areShared() const { return !controlDomain_.traits().cheapPorts; }

  Result<std::unique_ptr<fabric::Port>> openInControlDomain(size_t nic);
  // Consecutive values of `spread` get different workers.
  Result<std::shared_ptr<LanePort>> forLane(Direction direction, size_t nic, size_t spread);
  // After this, no post that was given up reads its source any more.
  void recallStrays();

  // tcp reconnects by itself, so a sender that does not yet know of a fence could write into a new port that
  // happened to get the old address. Such an address is retired until the sender has answered.
  void retire(const fabric::Address& address);
  void reinstate(const fabric::Address& address);

 private:
  fabric::Domain& controlDomain_;
  std::vector<fabric::Domain*> laneDomains_;
  std::array<std::shared_ptr<LanePort>, fabric::kMaxNics> sharedInbound_;
  std::array<std::shared_ptr<LanePort>, fabric::kMaxNics> sharedOutbound_;
  std::vector<fabric::Address> retired_;
};

}  // namespace weft::link
