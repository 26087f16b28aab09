// What the kernel's routes make of traffic from an interface's address. Linux routes by destination, so of two
// interfaces in one subnet the first carries the traffic of both. Nothing here sends a packet.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/ip_address.h"
#include "topo/interfaces.h"

namespace weft::topo {

struct KernelRoute {
  enum class Kind : uint8_t { Unknown, None, ThisHost, Outward };

  Kind kind = Kind::Unknown;
  unsigned interface = 0;  // with Outward, the index of the one that it leaves by
};

// As `ip route get TARGET from SOURCE` finds it.
KernelRoute findRoute(const base::IpAddress& source, const base::IpAddress& target);

// Fills in which interfaces and addresses have routes beyond their own subnets, in any table.
void markRouted(std::vector<NetInterface>& interfaces);

// A warning that ends with the commands to fix the routing, or empty if all is well.
std::string checkRoute(const std::string& name, const InterfaceAddress& address,
                       std::span<const NetInterface> interfaces);

// The same for an RDMA NIC with the interface of that index. rdma_cm finds a peer's port by ARP, and by default Linux
// answers for all of its addresses on every interface.
std::string checkArp(unsigned interface, const InterfaceAddress& address, std::span<const NetInterface> interfaces);

}  // namespace weft::topo
