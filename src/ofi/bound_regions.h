// Memory for a provider that binds each registration to one endpoint (FI_MR_ENDPOINT), as cxi does.
//
// A fence replaces the endpoint, so everything has to be registered again. The keys are of our choosing and stay the
// same but for the endpoint's salt, which the writer adds, so grants that are out remain good.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/list.h"
#include "fabric/fabric.h"
#include "ofi/registration.h"

namespace weft::ofi {

class BoundRegions {
 public:
  Result<std::unique_ptr<fabric::Region>> add(const Pinning& pinning, uint64_t key);

  // Makes all regions, now and later, reachable through this endpoint. A NIC has one such endpoint at a time.
  Result<void> attach(size_t nic, fid_domain* domain, fid_ep* endpoint, uint32_t salt);
  // Must come before any endpoint is closed.
  void detach(size_t nic, const fid_ep* endpoint);

 private:
  struct Region final : fabric::Region, base::Link<> {
    Region(const Pinning& asked, uint64_t chosenKey) : pinning(asked), ownKey(chosenKey) {}
    ~Region() override;
    [[nodiscard]] uint64_t key(size_t /*nic*/) const override { return ownKey; }

    Pinning pinning;  // with a descriptor of its own, if it is a dma-buf
    uint64_t ownKey;
    std::array<Fid<fid_mr>, fabric::kMaxNics> registrations;
  };
  struct Target {
    fid_domain* domain = nullptr;
    fid_ep* endpoint = nullptr;
    uint32_t salt = 0;
  };

  Result<void> bind(Region& region, size_t nic) const;

  base::List<Region> regions_;
  std::array<Target, fabric::kMaxNics> targets_{};
};

}  // namespace weft::ofi
