#pragma once

#include <memory>
#include <vector>

#include "fabric/fabric.h"
#include "ofi/bound_regions.h"
#include "ofi/endpoint.h"
#include "ofi/engine.h"

namespace weft::ofi {

class Port final : public fabric::Endpoint, private Poster {
 public:
  // `nic` indexes the offer's NICs. What is passed by reference outlives the port.
  Port(Engine& engine, const Offer& offer, BoundRegions& boundRegions, size_t nic, EndpointFids endpoint);
  ~Port() override;

  [[nodiscard]] const fabric::Address& address() const override { return endpoint_.address; }
  Result<fabric::PeerAddr> insertAddress(const fabric::Address& remote) override;
  void removeAddress(fabric::PeerAddr route) override;
  Result<void> enableWrites() override;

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
  // Providers differ in what inserting an address twice means, so each is inserted once and counted here.
  struct KnownRoute {
    fabric::Address address;
    fi_addr_t entry;
    size_t users;
  };

  Result<fi_addr_t> insert(const fabric::Address& address);
  // A route has the address vector's entry in its low half, and the peer's salt in its high half.
  static fi_addr_t entryOf(fabric::PeerAddr route) { return route & UINT32_MAX; }
  static uint64_t saltOf(fabric::PeerAddr route) { return route >> 32; }
  [[nodiscard]] void* descriptorOf(const fabric::Buffer& buffer) const;

  Engine& engine_;
  const Offer& offer_;
  BoundRegions& boundRegions_;
  size_t nic_;
  size_t injectBytes_;
  std::unique_ptr<NoticeReceives> noticeReceives_;
  EndpointFids endpoint_;
  std::vector<KnownRoute> routes_;
};

}  // namespace weft::ofi
