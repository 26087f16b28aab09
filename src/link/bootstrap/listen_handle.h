// The handle that NCCL carries from a listener to whoever is to connect. It says where the device listens for
// TCP connections; the handshake brings everything else.
#pragma once

#include <cstdint>
#include <string>

#include "link/wire.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::link {

struct ListenHandle {
  uint64_t device = 0;
  uint64_t listener = 0;
  uint16_t port = 0;
  IpAddresses addresses;
  std::string host;  // only for error messages
};

// Keeps as many addresses as fit, which is at least 13 of IPv4, or 4 of IPv6 that have nothing in common,
// and then as much of the host name as fits.
Handle encodeHandle(const ListenHandle& target, uint16_t version = kWireVersion);
Result<ListenHandle> decodeHandle(const Handle& handle);

Error versionMismatch(uint16_t theirs);

}  // namespace weft::link
