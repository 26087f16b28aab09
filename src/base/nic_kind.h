#pragma once

#include <cstdint>

namespace weft::base {

// What stands behind a NIC's address. A later kind ranks below an earlier one, whatever speed it claims.
enum class NicKind : uint8_t {
  Physical,     // a port, or a VLAN, bond, bridge or macvlan over one; also any interface that the user named
  HostAddress,  // on loopback or a dummy interface; it ranks as the port that its traffic is routed through
  Virtual,      // a veth or a bridge that may lead to other hosts
  Tunnel,       // a VPN or an overlay
  LastResort,   // only for a peer that nothing else can reach
};

}  // namespace weft::base
