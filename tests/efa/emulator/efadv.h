// The binary interface of rdma-core's libefa. Debian 12's <infiniband/efadv.h> is too old for writes and for the rings.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace weft::efa::dv {

inline constexpr uint32_t kHasReads = 1 << 0;
inline constexpr uint32_t kHasRnrRetry = 1 << 1;
inline constexpr uint32_t kReportsSenders = 1 << 2;
inline constexpr uint32_t kHasWrites = 1 << 3;
inline constexpr uint32_t kHasUnsolicitedWrites = 1 << 4;

struct DeviceAttributes {
  uint64_t mask = 0;
  uint32_t sendDepth;
  uint32_t receiveDepth;
  uint16_t sendSegments;
  uint16_t receiveSegments;
  uint16_t inlineBytes;
  uint16_t extendedInlineBytes;
  uint32_t capabilities;
  uint32_t maxRdmaBytes;
};

struct AddressHandleAttributes {
  uint64_t mask = 0;
  uint16_t number;
};

inline constexpr uint16_t kTakesUnsolicitedWrites = 1 << 0;

struct QueuePairOptions {
  uint64_t mask;
  uint32_t type;
  uint16_t flags;
};

struct Ring {
  uint64_t mask = 0;
  void* entries;
  uint32_t entryBytes;
  uint32_t depth;
  void* doorbell;
  uint32_t maxBatch = 0;  // of a work queue
};

struct CompletionReaders {
  uint64_t mask = 0;
  int (*readSender)(CompletionReaders*, ibv_gid*) = nullptr;
  bool (*isUnsolicited)(CompletionReaders*) = nullptr;
};

// These structures grow from release to release, so the caller says how large its own is.
template <class T>
void copyOut(const T& value, void* out, uint32_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min<size_t>(size, sizeof value));
}

}  // namespace weft::efa::dv
