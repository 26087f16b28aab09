// Proves a registration of GPU memory on one NIC, by having the NIC put a pattern into it and read that back.
//
// That a provider accepts a registration proves nothing. Some report success for writes that land nowhere.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <vector>

#include "ofi/provider_info.h"

namespace weft::ofi {

// See Provider::tryGpuMemory.
std::vector<GpuTrial> tryGpuMemory(const ProviderInfo& provider, size_t nic, std::span<const Memory> samples,
                                   std::chrono::milliseconds timeout);

}  // namespace weft::ofi
