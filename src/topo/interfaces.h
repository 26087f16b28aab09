// The host's network interfaces, as seen from this process's network namespace.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/ip_address.h"
#include "weft/status.h"

namespace weft::topo {

inline constexpr uint32_t kAssumedSpeedMbps = 10000;  // what NCCL takes an unknown speed to be

struct InterfaceAddress {
  base::IpAddress ip;
  uint8_t prefixBits = 0;
};

struct NetInterface {
  std::string name;
  std::vector<InterfaceAddress> addresses;
  uint32_t speedMbps = 0;  // zero if unknown
  bool up = true;
  bool carrier = true;
  bool loopback = false;
  bool isMember = false;  // of a bridge or a bond, which receives this interface's traffic
  std::string driver;
  std::string pciAddress;  // as in "0000:3b:00.0"; empty if it is not on PCI
};

// Every interface, in the kernel's order.
Result<std::vector<NetInterface>> readInterfaces();

// One line for an error message: each interface with its addresses, and what keeps it from use.
std::string describe(const std::vector<NetInterface>& interfaces);

}  // namespace weft::topo
