#include "ofi/gpu_memory.h"

#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/try.h"
#include "ofi/domain.h"
#include "ofi/options.h"

namespace weft::ofi {
namespace {

// verbs is exempt: it hands reads and writes straight to the NIC, and under rxm it refuses the option.
bool needsCudaForbidden(const ProviderInfo& provider) {
  return provider.gpuVendor == fabric::GpuVendor::Nvidia && provider.core() != "verbs";
}

Result<void> setCudaForbidden([[maybe_unused]] fid_ep* endpoint) {
#if FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 18
  const bool permitted = false;
  return checkedCall("FI_OPT_CUDA_API_PERMITTED", [&] {
    return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &permitted, sizeof permitted);
  });
#else
  return failure(Status::SystemError, "Weft was built with the headers of libfabric 1.17, which cannot forbid that");
#endif
}

// Why the provider cannot do GPUDirect, or empty if it can.
std::string findGpuObstacle(const ProviderInfo& provider, BulkCaps bulkCaps) {
  if (provider.quirks.kernelSockets) return "moves bytes with the CPU";
  if ((provider.info().caps & kGpuCaps) != kGpuCaps) {
    return "offers no GPU memory (FI_HMEM). Likely cause: a libfabric built without CUDA or ROCm, or a kernel with "
           "neither dma-buf nor a peer memory module";
  }
  if (provider.stack() == "verbs;ofi_rxm" && (bulkCaps == BulkCaps::Tags || !provider.traits.hasWrites)) {
    return "copies tagged messages with the CPU. Unset WEFT_PROTOCOL";
  }
  const Result<void> forbidden =
      needsCudaForbidden(provider) ? withTrialEndpoint(provider, setCudaForbidden) : Result<void>();
  if (forbidden) return {};
  return base::format("may call CUDA to copy it, which can deadlock with NCCL's kernels ({}){}",
                      forbidden.error().message, provider.core() == "cxi" ? ". To do without, it needs GDRCopy" : "");
}

}  // namespace

void probeGpuMemory(ProviderInfo& provider, const Hints& hints) {
  provider.gpuVendor = hints.gpuVendor;
  if (hints.gpuVendor == fabric::GpuVendor::None) return;
  provider.gpuObstacle = findGpuObstacle(provider, hints.bulkCaps);
  provider.traits.takesGpuMemory = provider.gpuObstacle.empty();
  // This ignores the obstacle, which can differ between hosts: all ranks must allow the same NCCL protocols. verbs
  // counts as landing whole words, since NCCL's own verbs transport relies on that too.
  provider.traits.tearsWordsOnGpus =
      !provider.quirks.kernelSockets && !provider.traits.landsWholeWords && provider.core() != "verbs";
}

Result<void> forbidCudaCalls(fid_ep* endpoint, const ProviderInfo& provider) {
  return provider.traits.takesGpuMemory && needsCudaForbidden(provider) ? setCudaForbidden(endpoint) : Result<void>();
}

Result<void> tryGpuMemory(const ProviderInfo& provider, const Memory& memory) {
  const auto domain = WEFT_TRY(openDomain(provider, WaitObject::None));
  // With FI_MR_ENDPOINT, memory is registered only once an endpoint takes writes.
  std::vector<std::unique_ptr<fabric::Endpoint>> endpoints;
  for (size_t nic = 0; provider.bindsRegions() && nic < provider.nics.size(); ++nic) {
    endpoints.push_back(WEFT_TRY(domain->openEndpoint(nic, {})));
    WEFT_TRY(endpoints.back()->enableWrites());
  }
  WEFT_TRY(domain->registerMemory(memory, fabric::Access::RemoteWrite, 1));
  return {};
}

}  // namespace weft::ofi
