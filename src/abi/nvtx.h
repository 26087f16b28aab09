// NVTX ranges in the domain "Weft", for Nsight Systems. They exist only in a build that had NVTX's headers.
#pragma once

#include <atomic>
#include <cstdint>

namespace weft::abi::nvtx {

inline std::atomic<bool> toolAttached{false};

// Call begin, end and endAllOf only if this is true.
inline bool isOn() { return toolAttached.load(std::memory_order_relaxed); }

void lookForTool();

// The range lasts until its request has ended, or its comm closes. A null request has none.
[[gnu::cold]] void begin(const char* name, uint64_t bytes, const void* comm, const void* request);
[[gnu::cold]] void end(const void* request);
[[gnu::cold]] void endAllOf(const void* comm);

}  // namespace weft::abi::nvtx
