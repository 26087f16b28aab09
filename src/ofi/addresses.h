// The addresses of ports, as they go to peers and come from them.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "fabric/fabric.h"
#include "ofi/offer.h"

namespace weft::ofi {

// The address of an endpoint on this NIC, without what only this host understands. It leaves room for a salt.
Result<fabric::Address> addressOf(fid& endpoint, const OfferedNic& nic);

// A peer's address as this host must write it, if it is one that a port at `own` on this NIC can reach.
Result<fabric::Address> localize(const fabric::Address& remote, const fabric::Address& own, const OfferedNic& nic);

// Calls `open` until what it returns has an `address` that is not retired.
template <class Open>
auto openAvoiding(std::span<const fabric::Address> retired, Open open) -> decltype(open()) {
  // Holding an address keeps it from coming up again. Nothing polls meanwhile, so nothing connects or lands there.
  std::vector<decltype(open())> held;
  while (held.size() <= retired.size()) {
    auto opened = open();
    if (!opened || std::find(retired.begin(), retired.end(), opened->address) == retired.end()) return opened;
    held.push_back(std::move(opened));
  }
  return failure(Status::SystemError, "the provider gives every new endpoint an address that is still in use");
}

}  // namespace weft::ofi
