// Converts endpoint addresses between the form that is sent to peers and the form that libfabric takes on this host.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "fabric/fabric.h"
#include "ofi/provider_info.h"

namespace weft::ofi {

// The endpoint's address, for sending to peers: without the IPv6 scope id, and with room left for a 32-bit salt.
Result<fabric::Address> addressOf(fid& endpoint, const NicInfo& nic);

// A peer's address with this host's IPv6 scope id. Fails if an endpoint at `own` on this NIC cannot reach it.
Result<fabric::Address> localize(const fabric::Address& remote, const fabric::Address& own, const NicInfo& nic);

// Calls `open` until it returns an object whose `address` is not among `retired`.
template <class Open>
auto openAvoiding(std::span<const fabric::Address> retired, Open open) -> decltype(open()) {
  // Rejected endpoints stay open until we return, so that the provider cannot hand out their addresses again. Nothing
  // polls meanwhile, so no stale sender can connect or write to them.
  std::vector<decltype(open())> held;
  while (held.size() <= retired.size()) {
    auto opened = open();
    if (!opened || std::find(retired.begin(), retired.end(), opened->address) == retired.end()) return opened;
    held.push_back(std::move(opened));
  }
  return failure(Status::SystemError, "the provider gives every new endpoint an address that is still in use");
}

}  // namespace weft::ofi
