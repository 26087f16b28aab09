// The types and constants that all versions of NCCL's plugin ABI share. Layouts are NCCL's; names are ours.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::nccl {

enum class Result : int {
  Success = 0,
  UnhandledCudaError = 1,
  SystemError = 2,
  InternalError = 3,
  InvalidArgument = 4,
  InvalidUsage = 5,
  RemoteError = 6,
  InProgress = 7,
};

inline constexpr size_t kHandleBytes = 128;
inline constexpr int kMaxRequests = 32;  // per comm
// From v9 on, what irecv finds in its request output if the GPU polls the buffer (NCCL_NET_OPTIONAL_RECV_COMPLETION).
inline constexpr uintptr_t kOptionalCompletion = 1;

// The `type` of a registration, and the bits of ptrSupport.
inline constexpr int kPtrHost = 1;
inline constexpr int kPtrCuda = 2;
inline constexpr int kPtrDmaBuf = 4;

enum class LogLevel : int { None = 0, Version = 1, Warn = 2, Info = 3, Abort = 4, Trace = 5 };

// Subsystems, as NCCL_DEBUG_SUBSYS filters them.
inline constexpr unsigned long kLogInit = 0x1;
inline constexpr unsigned long kLogNet = 0x10;
inline constexpr unsigned long kLogAll = ~0UL;

using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line, const char* format, ...);
using ProfilerCallback = Result (*)(void** event, int type, void* parent, int64_t pluginId, void* data);

enum class DeviceType : int { Host = 0, Unpack = 1, GinProxy = 2 };

// For plugins whose receives a GPU kernel finishes (v7 on). Others leave it alone.
struct DeviceHandle {
  DeviceType netDeviceType;
  int netDeviceVersion;
  void* handle;
  size_t size;
  int needsProxyProgress;
};
static_assert(sizeof(DeviceHandle) == 32 && offsetof(DeviceHandle, needsProxyProgress) == 24);

// From v10 on.
struct Config {
  int trafficClass;  // -1 if unset
};
static_assert(sizeof(Config) == 4);

// Hints about coming traffic, from v11 on. All bits set means unknown.
struct CommAttributes {
  int32_t maxConcurrentPeers;
  int32_t minConcurrentPeers;
  int32_t maxFlowsPerPeer;
  int32_t minFlowsPerPeer;
};

struct NetAttributes {
  CommAttributes send;
  CommAttributes recv;
  uint32_t op;
  uint32_t algo;
  uint32_t proto;
};
static_assert(sizeof(NetAttributes) == 44 && offsetof(NetAttributes, recv) == 16 && offsetof(NetAttributes, op) == 32);

}  // namespace weft::nccl
