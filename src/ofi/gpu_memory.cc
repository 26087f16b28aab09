#include "ofi/gpu_memory.h"

#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "ofi/domain.h"
#include "ofi/engine.h"

namespace weft::ofi {
namespace {

// verbs hands reads and writes straight to the NIC, though rxm refuses the option.
bool needsCudaForbidden(const Offer& offer) {
  return offer.gpuVendor == fabric::GpuVendor::Nvidia && offer.core() != "verbs";
}

Result<void> setCudaForbidden([[maybe_unused]] fid_ep* endpoint) {
#if FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 18
  const bool permitted = false;
  return attempt("FI_OPT_CUDA_API_PERMITTED", [&] {
    return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &permitted, sizeof permitted);
  });
#else
  return failure(Status::SystemError, "Weft was built with the headers of libfabric 1.17, which cannot forbid that");
#endif
}

Result<void> tryForbiddingCuda(const Offer& offer) {
  Result<void> outcome;
  for (const OfferedNic& nic : offer.nics) {
    const auto engine = Engine::open(offer, nic, Waiting::Never);
    const Info info = offer.library->copy(nic.info.get());
    Fid<fid_ep> endpoint;
    outcome = engine
                  ? create(endpoint, "fi_endpoint",
                           [&](fid_ep** made) { return fi_endpoint((*engine)->domain(), info.get(), made, nullptr); })
                  : failure(engine.error());
    if (outcome) return setCudaForbidden(endpoint.get());
  }
  return outcome;
}

// Empty if there is none.
std::string findGpuObstacle(const Offer& offer, Need need) {
  if (offer.quirks.kernelSockets) return "moves bytes with the CPU";
  if ((offer.info().caps & kGpuCaps) != kGpuCaps) {
    return "offers no GPU memory (FI_HMEM). Likely cause: a libfabric built without CUDA or ROCm, or a kernel with "
           "neither dma-buf nor a peer memory module";
  }
  if (offer.stack() == "verbs;ofi_rxm" && (need == Need::Tags || !offer.traits.hasWrites)) {
    return "copies tagged messages with the CPU. Unset WEFT_PROTOCOL";
  }
  const Result<void> forbidden = needsCudaForbidden(offer) ? tryForbiddingCuda(offer) : Result<void>();
  if (forbidden) return {};
  return base::format("may call CUDA to copy it, which can deadlock with NCCL's kernels ({}){}",
                      forbidden.error().message, offer.core() == "cxi" ? ". To do without, it needs GDRCopy" : "");
}

}  // namespace

void judgeGpuMemory(Offer& offer, const Wishes& wishes) {
  offer.gpuVendor = wishes.gpuVendor;
  if (wishes.gpuVendor == fabric::GpuVendor::None) return;
  offer.gpuObstacle = findGpuObstacle(offer, wishes.need);
  offer.traits.takesGpuMemory = offer.gpuObstacle.empty();
  // Whatever the obstacle, which one host may have and the next not: all ranks must leave NCCL the same protocols.
  // With verbs, NCCL's own transport relies on whole words too.
  offer.traits.tearsWordsOnGpus =
      !offer.quirks.kernelSockets && !offer.traits.landsWholeWords && offer.core() != "verbs";
}

Result<void> forbidCudaCalls(fid_ep* endpoint, const Offer& offer) {
  return offer.traits.takesGpuMemory && needsCudaForbidden(offer) ? setCudaForbidden(endpoint) : Result<void>();
}

Result<void> tryGpuMemory(const Offer& offer, const Memory& memory) {
  const auto domain = openDomain(offer, Waiting::Never);
  if (!domain) return failure(domain.error());
  // Bound memory is registered only once it has an endpoint.
  std::vector<std::unique_ptr<fabric::Endpoint>> ports;
  for (size_t nic = 0; offer.bindsRegions() && nic < offer.nics.size(); ++nic) {
    auto port = (*domain)->openEndpoint(nic, {});
    if (!port) return failure(port.error());
    if (Result<void> exposed = ports.emplace_back(std::move(*port))->enableWrites(); !exposed) return exposed;
  }
  const auto region = (*domain)->registerMemory(memory, fabric::Access::RemoteWrite, 1);
  return region ? Result<void>() : failure(region.error());
}

}  // namespace weft::ofi
