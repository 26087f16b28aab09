#include "ofi/unused_nics.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/text.h"
#include "topo/nic_filter.h"

namespace weft::ofi {

std::string warningAboutTcp(const std::map<std::string, Rejection>& passedOver, const Hints& hints,
                            const topo::RdmaSysfs& sysfs) {
  std::map<std::string, std::vector<std::string>> byProvider{{"cxi", sysfs.slingshotNics()}};
  for (const std::string& nic : sysfs.activeNics()) byProvider[sysfs.isEfa(nic) ? "efa" : "verbs"].push_back(nic);
  if (hints.ib.disable) byProvider.erase("verbs");

  const topo::NicFilter allowed(hints.nics.nics);
  for (auto& [provider, nics] : byProvider) {
    std::erase_if(nics, [&](const std::string& nic) { return !allowed.admits({nic}); });
    const auto reason = passedOver.find(provider);
    if (nics.empty() || reason == passedOver.end() || reason->second.cause == Rejection::Cause::Unwanted) continue;
    return base::format(
        "falling back to TCP, which is far slower than this host's RDMA NICs ({}), as {} {}. Check that libfabric has "
        "that provider and that a container is given {}, or set FI_PROVIDER=tcp to end this warning",
        base::join(nics), provider, reason->second.message, provider == "cxi" ? "/dev/cxi*" : "/dev/infiniband");
  }
  return "";
}

std::string warningAboutUnlisted(std::span<const std::string> listed, const Hints& hints,
                                 const topo::RdmaSysfs& sysfs) {
  if (std::getenv("FI_VERBS_IFACE") != nullptr || std::getenv("FI_VERBS_DEVICE_NAME") != nullptr) return "";
  std::vector<std::string> nics = sysfs.activeNics();
  std::erase_if(nics, [&](const std::string& nic) {
    return std::ranges::count(listed, nic) > 0 || !sysfs.hasDeviceFile(nic) ||
           !topo::NicFilter(hints.nics.nics).admits({nic}) || !topo::NicFilter(hints.ib.hca).admits({nic});
  });
  if (nics.empty()) return "";
  return base::format(
      "going on without {}, which libfabric's verbs provider does not list. Check that rdma-core has its driver, that "
      "it has shared receive queues and that its name has no hyphen, or leave it out with NCCL_IB_HCA",
      base::join(nics));
}

}  // namespace weft::ofi
