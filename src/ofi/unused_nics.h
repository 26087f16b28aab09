// Warnings about RDMA NICs that this host has and Weft does not use, though no setting rules them out.
#pragma once

#include <map>
#include <span>
#include <string>

#include "ofi/provider.h"
#include "ofi/rejection.h"
#include "topo/rdma_sysfs.h"

namespace weft::ofi {

// For when tcp has been chosen. `passedOver` has the reason for each provider that was tried before it. May be empty.
std::string warningAboutTcp(const std::map<std::string, Rejection>& passedOver, const Hints& hints,
                            const topo::RdmaSysfs& sysfs);

// For verbs, which has listed only these NICs. May be empty.
std::string warningAboutUnlisted(std::span<const std::string> listed, const Hints& hints, const topo::RdmaSysfs& sysfs);

}  // namespace weft::ofi
