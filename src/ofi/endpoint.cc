#include "ofi/endpoint.h"

#include <cstring>
#include <random>

#include "ofi/addresses.h"
#include "ofi/gpu_memory.h"
#include "ofi/options.h"

namespace weft::ofi {
namespace {

Result<void> enable(EndpointFids& endpoint, const Engine& engine) {
  fid_ep* handle = endpoint.handle.get();
  Result<void> step = attempt("fi_ep_bind", [&] {
    const int code = fi_ep_bind(handle, &endpoint.routes->fid, 0);
    return code != 0 ? code : fi_ep_bind(handle, &engine.queue()->fid, FI_TRANSMIT | FI_RECV);
  });
  if (step) step = attempt("fi_enable", [&] { return fi_enable(handle); });
  return step;
}

void addSalt(EndpointFids& endpoint) {
  endpoint.salt = std::random_device()();
  std::memcpy(&endpoint.address.bytes[endpoint.address.size], &endpoint.salt, sizeof endpoint.salt);
  endpoint.address.size += uint8_t{sizeof endpoint.salt};
}

Result<EndpointFids> openAnywhere(const Engine& engine, const Offer& offer, const OfferedNic& nic) {
  constexpr size_t kFewRoutes = 4;  // it grows, and most light endpoints serve one peer
  fi_av_attr routes{};
  routes.type = FI_AV_TABLE;
  routes.count = offer.quirks.lightEndpoints ? kFewRoutes : 0;
  const Info info = offer.library->copy(nic.info.get());
  const int likelyListener = offer.quirks.exposedListener ? ListenerGuard::nextDescriptor() : -1;

  EndpointFids endpoint;
  Result<void> step = create(endpoint.routes, "fi_av_open",
                             [&](fid_av** made) { return fi_av_open(engine.domain(), &routes, made, nullptr); });
  if (step) {
    step = create(endpoint.handle, "fi_endpoint",
                  [&](fid_ep** made) { return fi_endpoint(engine.domain(), info.get(), made, nullptr); });
  }
  if (step) step = setOptions(endpoint.handle.get(), offer);
  if (step) step = forbidCudaCalls(endpoint.handle.get(), offer);
  if (step) step = enable(endpoint, engine);
  const Result<fabric::Address> address = step ? addressOf(endpoint.handle->fid, nic) : failure(step.error());
  if (!address) return failure(address.error());
  endpoint.address = *address;

  const auto bound = base::SocketAddress::read(address->bytes.data(), address->size);
  if (bound && offer.quirks.exposedListener) endpoint.listener = ListenerGuard(*bound, likelyListener);
  if (offer.bindsRegions()) addSalt(endpoint);
  return endpoint;
}

}  // namespace

Result<EndpointFids> EndpointFids::open(Engine& engine, const Offer& offer, const OfferedNic& nic,
                                        std::span<const fabric::Address> retired) {
  return openAvoiding(retired, [&] { return openAnywhere(engine, offer, nic); });
}

}  // namespace weft::ofi
