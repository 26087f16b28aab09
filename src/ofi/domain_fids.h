#pragma once

#include <rdma/fi_domain.h>

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "ofi/leaked_infos.h"
#include "ofi/provider_info.h"

namespace weft::ofi {

// One NIC's libfabric domain, and the fabric that it belongs to.
struct DomainFids {
  Fid<fid_fabric> fabric;
  Fid<fid_domain> domain;
  std::optional<LeakedInfos> leakedInfos;
};

// A NIC's domains that are open and unused, for a provider on which opening one is safe only at the start.
struct SpareDomains {
  std::mutex mutex;
  std::vector<std::unique_ptr<DomainFids>> unused;
};

// If the NIC has SpareDomains, the result comes from there if it can, and goes there afterwards.
Result<std::shared_ptr<DomainFids>> openDomainFids(const ProviderInfo& provider, const NicInfo& nic);

}  // namespace weft::ofi
