// The host's network interfaces, as seen from this process's network namespace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ip_address.h"
#include "base/nic_kind.h"
#include "weft/status.h"

namespace weft::topo {

inline constexpr uint32_t kAssumedSpeedMbps = 10000;  // what NCCL takes an unknown speed to be

struct InterfaceAddress {
  base::IpAddress ip;
  uint8_t prefixBits = 0;
  std::string label{};     // as in "eth0:1"; empty if it is just the interface's name
  bool routed = true;      // false if it is known to lead to no other subnet than its own
  bool transient = false;  // still being checked for duplicates, or soon to expire
};

struct NetInterface {
  std::string name;
  std::vector<InterfaceAddress> addresses;
  uint32_t speedMbps = 0;  // zero if unknown
  bool up = true;
  bool carrier = true;
  bool loopback = false;
  bool pointToPoint = false;
  bool isMember = false;   // of a bridge or a bond, which receives this interface's traffic
  std::string pciAddress;  // as in "0000:3b:00.0"; empty if it is not on PCI

  unsigned index = 0;
  std::string type;  // as in `ip link add type`; empty for hardware
  uint32_t mtu = 0;
  unsigned master = 0;                // the index of its bridge or bond
  unsigned lower = 0;                 // the index of its parent, or of the other end of a veth
  std::optional<int> lowerNamespace;  // set if that is in another network namespace
  bool routesV4 = false;              // whether routes lead through it to other subnets than its own
  bool routesV6 = false;

  // What follows from the above; see classify.
  base::NicKind kind = base::NicKind::Physical;
  std::string port;  // the name of the lowest interface that carries its traffic
};

// Every interface, in the kernel's order.
Result<std::vector<NetInterface>> readInterfaces();

// One line for an error message: each interface with its addresses, and what keeps it from use.
std::string describe(const std::vector<NetInterface>& interfaces);

}  // namespace weft::topo
