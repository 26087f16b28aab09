#pragma once

#include <vector>

#include "fabric/fabric.h"
#include "sim/wire.h"

namespace weft::sim {

// The simulated fabric::Endpoint. It checks each call against the contract and leaves the rest to the wire.
class Endpoint final : public fabric::Endpoint {
 public:
  Endpoint(Wire& wire, EndpointState& endpoint) : wire_(wire), world_(wire.world()), endpoint_(endpoint) {}
  ~Endpoint() override;

  [[nodiscard]] const fabric::Address& address() const override { return endpoint_.address; }
  Result<fabric::PeerAddr> insertAddress(const fabric::Address& remote) override;
  void removeAddress(fabric::PeerAddr peerAddr) override;
  Result<void> enableWrites() override;
  bool isQuickToClose() override;

  fabric::PostResult send(fabric::PeerAddr to, const fabric::Buffer& message, fabric::Operation& operation) override;
  fabric::PostResult receive(const fabric::Buffer& space, fabric::Operation& operation) override;
  fabric::PostResult write(fabric::PeerAddr to, const fabric::Buffer& source, const fabric::WriteTarget& target,
                           fabric::Operation& operation) override;
  fabric::PostResult read(fabric::PeerAddr from, const fabric::Buffer& space, const fabric::ReadSource& source,
                          fabric::Operation& operation) override;
  fabric::PostResult sendTagged(fabric::PeerAddr to, const fabric::Buffer& message, uint64_t tag,
                                fabric::Operation& operation) override;
  fabric::PostResult receiveTagged(const fabric::Buffer& space, uint64_t tag, fabric::Operation& operation) override;

 private:
  struct AddressEntry {
    fabric::Address address;
    size_t uses = 0;
  };

  bool checkPeerAddr(fabric::PeerAddr peerAddr);
  void checkTag(uint64_t tag);
  fabric::PostResult post(fabric::PeerAddr to, const fabric::Buffer& given, size_t limit, const Posted& posted);

  Wire& wire_;
  World& world_;
  EndpointState& endpoint_;
  std::vector<AddressEntry> addresses_;
  // Time stands still for a caller who waits in a loop, so this counts questions.
  std::optional<uint64_t> slowAnswersLeft_;
};

}  // namespace weft::sim
