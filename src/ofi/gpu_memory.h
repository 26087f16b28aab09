// Decides whether a provider can do GPUDirect: move GPU memory with its NICs alone.
//
// Many providers accept GPU memory and then copy it through the host with CUDA. That can deadlock: the copy waits for
// one of NCCL's kernels, which waits for the copy.
#pragma once

#include <rdma/fi_endpoint.h>

#include <string_view>

#include "ofi/provider_info.h"

namespace weft::ofi {

inline constexpr uint64_t kGpuCaps = FI_HMEM | FI_RMA | FI_READ | FI_REMOTE_READ;

// Sets the provider's traits for GPU memory, and its `gpuObstacle` if it cannot do GPUDirect.
void probeGpuMemory(ProviderInfo& provider, const Hints& hints);

// Sets FI_OPT_CUDA_API_PERMITTED to false, where GPUDirect relies on that. Call before fi_enable.
Result<void> forbidCudaCalls(fid_ep* endpoint, const ProviderInfo& provider);

// Why the provider is known to be unable to take a dma-buf, or empty.
std::string_view findDmaBufObstacle(const ProviderInfo& provider);

}  // namespace weft::ofi
