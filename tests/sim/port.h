#pragma once

#include <vector>

#include "fabric/fabric.h"
#include "sim/carrier.h"

namespace weft::sim {

// The simulated fabric::Port. It checks each call against the contract and leaves the rest to the carrier.
class Port final : public fabric::Port {
 public:
  Port(Carrier& carrier, Endpoint& endpoint) : carrier_(carrier), world_(carrier.world()), endpoint_(endpoint) {}
  ~Port() override;

  [[nodiscard]] const fabric::Address& address() const override { return endpoint_.address; }
  Result<fabric::Route> addRoute(const fabric::Address& remote) override;
  void removeRoute(fabric::Route route) override;
  Result<void> takeWrites() override;

  fabric::Posting send(fabric::Route to, const fabric::Buffer& message, fabric::Operation& operation) override;
  fabric::Posting receive(const fabric::Buffer& space, fabric::Operation& operation) override;
  fabric::Posting write(fabric::Route to, const fabric::Buffer& source, const fabric::WriteTarget& target,
                        fabric::Operation& operation) override;
  fabric::Posting read(fabric::Route from, const fabric::Buffer& space, const fabric::ReadSource& source,
                       fabric::Operation& operation) override;
  fabric::Posting sendTagged(fabric::Route to, const fabric::Buffer& message, uint64_t tag,
                             fabric::Operation& operation) override;
  fabric::Posting receiveTagged(const fabric::Buffer& space, uint64_t tag, fabric::Operation& operation) override;

 private:
  struct RouteEntry {
    fabric::Address address;
    size_t uses = 0;
  };

  bool checkRoute(fabric::Route route);
  void checkTag(uint64_t tag);
  fabric::Posting post(fabric::Route to, const fabric::Buffer& given, size_t limit, const Posted& posted);

  Carrier& carrier_;
  World& world_;
  Endpoint& endpoint_;
  std::vector<RouteEntry> routes_;
};

}  // namespace weft::sim
