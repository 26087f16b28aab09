#pragma once

#include <functional>

namespace weft::ofi {

// libfabric does not show its sockets, so we look for them among all of the process's descriptors. `visit` may also get
// numbers that are not in use.
void forEachDescriptor(const std::function<void(int)>& visit);

}  // namespace weft::ofi
