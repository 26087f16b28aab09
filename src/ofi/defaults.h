// Weft's defaults for libfabric's environment variables. libfabric reads them once per process, so they have no effect
// if something else, such as MPI, has started it first.
#pragma once

#include <cstdint>
#include <string>

#include "ofi/load_guards.h"

namespace weft::ofi {

// `rdmaDevices` is the sysfs folder that lists the RDMA devices.
void suggestDefaults(EnvironmentDefaults& defaults, const std::string& rdmaDevices = "/sys/class/infiniband");

// Those that suit only a host with Slingshot, and depend on libfabric's version.
void suggestForCxi(EnvironmentDefaults& defaults, uint32_t libraryVersion,
                   const std::string& cxiDevices = "/sys/class/cxi");

}  // namespace weft::ofi
