// Whether a provider moves GPU memory in the one way that is of use: by its NICs alone.
//
// Many accept such memory and then copy it through the host with CUDA. That copy can wait for one of NCCL's kernels,
// which is waiting for the copy.
#pragma once

#include <rdma/fi_endpoint.h>

#include "ofi/offer.h"

namespace weft::ofi {

inline constexpr uint64_t kGpuCaps = FI_HMEM | FI_RMA | FI_READ | FI_REMOTE_READ;

// Completes the offer's traits for the process's GPUs, or notes the obstacle.
void judgeGpuMemory(Offer& offer, const Wishes& wishes);

// Keeps an endpoint to what was judged. It comes before fi_enable.
Result<void> forbidCudaCalls(fid_ep* endpoint, const Offer& offer);

// Registers the memory with each of the offer's NICs, as a transport would. The traits must allow it.
Result<void> tryGpuMemory(const Offer& offer, const Memory& memory);

}  // namespace weft::ofi
