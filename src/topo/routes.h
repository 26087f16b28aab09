// Whether TCP from an interface's address really leaves by that interface. Linux routes by destination, so of two
// interfaces in one subnet the first carries the traffic of both.
#pragma once

#include <span>
#include <string>

#include "base/ip_address.h"
#include "topo/interfaces.h"

namespace weft::topo {

// A warning that ends with the commands to fix the routing, or empty if all is well. Sends no packet.
std::string checkRoute(const std::string& name, const InterfaceAddress& address,
                       std::span<const NetInterface> interfaces);

}  // namespace weft::topo
