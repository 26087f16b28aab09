// Registrations on a provider that binds each of them to one endpoint (FI_MR_ENDPOINT), as cxi does.
//
// A fence replaces the endpoint, so all memory must be registered again. Each region is registered under its own key
// XOR the endpoint's salt, and the writer applies the salt from the endpoint's address. A grant carries only the
// region's own key, so it stays valid across the fence.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "base/list.h"
#include "fabric/fabric.h"
#include "ofi/region.h"

namespace weft::ofi {

class BoundRegions {
 public:
  // It is no error if a NIC beyond the first `members` cannot register it, but `onStandbyFailure` hears of that.
  using OnFailure = std::function<void(size_t nic, const Error&)>;
  Result<std::unique_ptr<GuardedRegion>> add(const MrAttr& attr, uint64_t key, size_t members = fabric::kMaxNics,
                                             const OnFailure& onStandbyFailure = {});

  // Makes all regions, now and later, reachable through this endpoint. A NIC has one such endpoint at a time.
  Result<void> attach(size_t nic, fid_domain* domain, fid_ep* endpoint, uint32_t salt);
  // Call before closing any endpoint. Does nothing unless it is the attached one.
  void detach(size_t nic, const fid_ep* endpoint);

 private:
  struct Region final : GuardedRegion, base::Link<> {
    Region(const MrAttr& asked, uint64_t chosenKey) : attr(asked), ownKey(chosenKey) {}
    ~Region() override;
    [[nodiscard]] uint64_t key(size_t /*nic*/) const override { return ownKey; }

    MrAttr attr;  // for a dma-buf, holds a duplicate of the file descriptor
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
