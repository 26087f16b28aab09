#include "ofi/bound_regions.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/try.h"

namespace weft::ofi {

BoundRegions::Region::~Region() {
  awaitClosingEndpoints();
  if (const std::optional<DmaBuf>& dmaBuf = attr.memory.dmaBuf; dmaBuf && dmaBuf->descriptor >= 0)
    close(dmaBuf->descriptor);
}

Result<std::unique_ptr<GuardedRegion>> BoundRegions::add(const MrAttr& attr, uint64_t key, size_t members,
                                                         const OnFailure& onStandbyFailure) {
  auto region = std::make_unique<Region>(attr, key);
  if (std::optional<DmaBuf>& dmaBuf = region->attr.memory.dmaBuf) {
    dmaBuf->descriptor = fcntl(dmaBuf->descriptor, F_DUPFD_CLOEXEC, 0);
    if (dmaBuf->descriptor < 0) return failure(callFailed("keeping a dma-buf's descriptor", errno));
  }
  for (size_t nic = 0; nic < targets_.size(); ++nic) {
    const Result<void> bound = targets_[nic].endpoint != nullptr ? bind(*region, nic) : Result<void>();
    if (!bound && nic < members) return failure(bound.error());
    if (!bound) onStandbyFailure(nic, bound.error());
  }
  regions_.pushBack(*region);
  return region;
}

Result<void> BoundRegions::attach(size_t nic, fid_domain* domain, fid_ep* endpoint, uint32_t salt) {
  if (targets_[nic].endpoint != nullptr) {
    return failure(Status::InternalError, "this provider takes writes through one endpoint per NIC");
  }
  targets_[nic] = {domain, endpoint, salt};
  for (Region& region : regions_) {
    if (Result<void> bound = bind(region, nic); !bound) {
      detach(nic, endpoint);
      return bound;
    }
  }
  return {};
}

void BoundRegions::detach(size_t nic, const fid_ep* endpoint) {
  if (targets_[nic].endpoint != endpoint) return;
  for (Region& region : regions_) region.registrations[nic].reset();
  targets_[nic] = {};
}

Result<void> BoundRegions::bind(Region& region, size_t nic) const {
  const Target& target = targets_[nic];
  Fid<fid_mr>& registration = region.registrations[nic];
  WEFT_TRY(registerMr(registration, target.domain, region.attr, region.ownKey ^ target.salt));
  WEFT_TRY(checkedCall("fi_mr_bind", [&] { return fi_mr_bind(registration.get(), &target.endpoint->fid, 0); }));
  return checkedCall("fi_mr_enable", [&] { return fi_mr_enable(registration.get()); });
}

}  // namespace weft::ofi
