// Listeners, comms and requests as the void pointers that NCCL holds.
//
// A forked child inherits these pointers, and using one would write to its parent's connections. So the low bits of
// each, which alignment leaves free, hold the fork depth of the process that created it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "host/descriptor.h"
#include "weft/interface.h"

namespace weft::abi {

inline constexpr uintptr_t kForkBits = alignof(Interface) - 1;

inline uintptr_t forkMark(const void* opaque) { return reinterpret_cast<uintptr_t>(opaque) & kForkBits; }

inline uintptr_t ownForkMark() { return host::knownForkDepth.load(std::memory_order_relaxed) & kForkBits; }

inline void* toOpaque(Interface* object) {
  return object == nullptr ? nullptr : reinterpret_cast<std::byte*>(object) + ownForkMark();
}

// False for null, too.
inline bool isOurs(const void* opaque) { return opaque != nullptr && forkMark(opaque) == ownForkMark(); }

template <class Object>
Object& fromOpaque(void* opaque) {
  return static_cast<Object&>(*reinterpret_cast<Interface*>(static_cast<std::byte*>(opaque) - forkMark(opaque)));
}

}  // namespace weft::abi
