// An enabled libfabric endpoint with an address vector of its own.
#pragma once

#include <rdma/fi_endpoint.h>

#include <span>

#include "fabric/fabric.h"
#include "ofi/engine.h"
#include "ofi/listener_guard.h"

namespace weft::ofi {

struct EndpointFids {
  // It has none of the `retired` addresses.
  static Result<EndpointFids> open(Engine& engine, const Offer& offer, const OfferedNic& nic,
                                   std::span<const fabric::Address> retired);

  Fid<fid_av> routes;
  Fid<fid_ep> handle;
  fabric::Address address;
  // cxi gives a new endpoint the address of a closed one, and our keys outlive a fence too, so a write from before it
  // could land. There, each endpoint mixes a random number into its keys and tags, and appends it to its address.
  uint32_t salt = 0;
  ListenerGuard listener;
};

}  // namespace weft::ofi
