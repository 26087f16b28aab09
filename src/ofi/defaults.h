// libfabric's own variables, as Weft needs them. They are read once per process, so they come too late if something
// else, such as MPI, has started libfabric first.
#pragma once

#include <string>

#include "ofi/load_guards.h"

namespace weft::ofi {

// `rdmaDevices` is the folder in which the kernel lists them.
void suggestDefaults(EnvironmentDefaults& defaults, const std::string& rdmaDevices = "/sys/class/infiniband");

}  // namespace weft::ofi
