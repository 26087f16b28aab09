#include "ofi/endpoint.h"

#include <rdma/fi_cm.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "ofi/gpu_memory.h"
#include "ofi/options.h"

namespace weft::ofi {
namespace {

Result<void> enable(Endpoint& endpoint, const Engine& engine) {
  fid_ep* handle = endpoint.handle.get();
  fabric::Address& address = endpoint.address;
  size_t size = address.bytes.size() - sizeof endpoint.salt;
  Result<void> step = attempt("fi_ep_bind", [&] {
    const int code = fi_ep_bind(handle, &endpoint.routes->fid, 0);
    return code != 0 ? code : fi_ep_bind(handle, &engine.queue()->fid, FI_TRANSMIT | FI_RECV);
  });
  if (step) step = attempt("fi_enable", [&] { return fi_enable(handle); });
  if (step) step = attempt("fi_getname", [&] { return fi_getname(&handle->fid, address.bytes.data(), &size); });
  if (step) address.size = static_cast<uint8_t>(size);
  return step;
}

void addSalt(Endpoint& endpoint) {
  endpoint.salt = std::random_device()();
  std::memcpy(&endpoint.address.bytes[endpoint.address.size], &endpoint.salt, sizeof endpoint.salt);
  endpoint.address.size += uint8_t{sizeof endpoint.salt};
}

Result<Endpoint> openAnywhere(const Engine& engine, const Offer& offer, const OfferedNic& nic) {
  constexpr size_t kFewRoutes = 4;  // it grows, and most light endpoints serve one peer
  fi_av_attr routes{};
  routes.type = FI_AV_TABLE;
  routes.count = offer.quirks.lightEndpoints ? kFewRoutes : 0;
  const Info info = offer.library->copy(nic.info.get());
  const int likelyListener = offer.quirks.exposedListener ? ListenerGuard::nextDescriptor() : -1;

  Endpoint endpoint;
  Result<void> step = create(endpoint.routes, "fi_av_open",
                             [&](fid_av** made) { return fi_av_open(engine.domain(), &routes, made, nullptr); });
  if (step) {
    step = create(endpoint.handle, "fi_endpoint",
                  [&](fid_ep** made) { return fi_endpoint(engine.domain(), info.get(), made, nullptr); });
  }
  if (step) step = setOptions(endpoint.handle.get(), offer);
  if (step) step = forbidCudaCalls(endpoint.handle.get(), offer);
  if (step) step = enable(endpoint, engine);
  if (!step) return failure(step.error());

  const auto bound = base::SocketAddress::read(endpoint.address.bytes.data(), endpoint.address.size);
  if (bound && nic.hasIp()) {
    std::memcpy(endpoint.address.bytes.data(), bound->raw(), bound->size());  // without the scope
    if (offer.quirks.exposedListener) endpoint.listener = ListenerGuard(*bound, likelyListener);
  }
  if (offer.bindsRegions()) addSalt(endpoint);
  return endpoint;
}

}  // namespace

Result<Endpoint> Endpoint::open(Engine& engine, const Offer& offer, const OfferedNic& nic,
                                std::span<const fabric::Address> retired) {
  // Holding an address keeps it from coming up again. Nothing polls meanwhile, so nothing connects or lands there.
  std::vector<Endpoint> held;
  while (held.size() <= retired.size()) {
    Result<Endpoint> endpoint = openAnywhere(engine, offer, nic);
    if (!endpoint || std::find(retired.begin(), retired.end(), endpoint->address) == retired.end()) return endpoint;
    held.push_back(std::move(*endpoint));
  }
  return failure(Status::SystemError, "the provider gives every new endpoint an address that is still in use");
}

}  // namespace weft::ofi
