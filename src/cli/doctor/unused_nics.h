// The NICs that would carry no data, and why.
#pragma once

#include <vector>

#include "cli/doctor/report.h"
#include "ofi/provider.h"
#include "topo/rdma_sysfs.h"

namespace weft::cli {

// Fills in `unusedNics`, and warns where a variable meant for NCCL's own start-up leaves better NICs idle. It needs the
// report's devices and providers.
void examineUnusedNics(const std::vector<topo::NetInterface>& interfaces, const topo::RdmaSysfs& sysfs,
                       const ofi::Hints& hints, DoctorReport& report);

}  // namespace weft::cli
