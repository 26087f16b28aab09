// The tables for one-sided operations: ncclGinPlugin_v11, ncclGinPlugin_v13 and ncclRmaPlugin_v14.
//
// NCCL's own threads call them for a kernel (GIN) or for ncclPutSignal (host RMA). A `window` is what regMrSym gave.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nccl/properties.h"
#include "nccl/types.h"

namespace weft::nccl {

// The flags of regMrSym.
inline constexpr uint64_t kWindowIsStrictlyOrdered = 1;
inline constexpr uint64_t kSignalsAreNeverReset = 2;

// What iputSignal does to its word.
inline constexpr uint32_t kSignalIncrement = 1;
inline constexpr uint32_t kSignalAdd = 2;

struct GinV11 {
  static constexpr int kVersion = 11;
  using Properties = PropertiesV11;

  const char* name;
  Result (*init)(void** instance, uint64_t commId, Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(void* instance, int device, void* handle, void** listenComm);
  Result (*connect)(void* instance, void** handles, int ranks, int rank, void* listenComm, void** collComm);
  Result (*createContext)(void* collComm, int signals, int counters, void** ginContext, DeviceHandle** deviceHandle);
  Result (*regMrSym)(void* collComm, void* data, size_t size, int type, uint64_t flags, void** window,
                     void** kernelWindow);
  Result (*regMrSymDmaBuf)(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, uint64_t flags,
                           void** window, void** kernelWindow);
  Result (*deregMrSym)(void* collComm, void* window);
  Result (*destroyContext)(void* ginContext);
  Result (*closeColl)(void* collComm);
  Result (*closeListen)(void* listenComm);
  Result (*iput)(void* collComm, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset, void* target,
                 uint32_t rank, void** request);
  Result (*iputSignal)(void* collComm, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
                       void* target, uint32_t rank, uint64_t signalOffset, void* signal, uint64_t value,
                       uint32_t operation, void** request);
  Result (*test)(void* collComm, void* request, int* done);
  Result (*progress)(void* collComm);
  Result (*queryLastError)(void* ginContext, bool* hasError);
  Result (*finalize)(void* instance);
};

struct GinConfigV13 {
  int signals;
  int counters;
  int contexts;
  int queueDepth;
  int trafficClass;
};

// Adds gets and flushes. Operations name a block of contexts, and one of those.
struct GinV13 {
  static constexpr int kVersion = 13;
  using Properties = PropertiesV12;

  const char* name;
  Result (*init)(void** instance, uint64_t commId, Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(void* instance, int device, void* handle, void** listenComm);
  Result (*connect)(void* instance, void** handles, int ranks, int rank, void* listenComm, void** collComm);
  Result (*createContext)(void* collComm, GinConfigV13* config, void** block, DeviceHandle** deviceHandle);
  Result (*regMrSym)(void* collComm, void* data, size_t size, int type, uint64_t flags, void** window,
                     void** kernelWindow);
  Result (*regMrSymDmaBuf)(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, uint64_t flags,
                           void** window, void** kernelWindow);
  Result (*deregMrSym)(void* collComm, void* window);
  Result (*destroyContext)(void* block);
  Result (*closeColl)(void* collComm);
  Result (*closeListen)(void* listenComm);
  Result (*iput)(void* block, int context, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
                 void* target, uint32_t rank, void** request);
  Result (*iputSignal)(void* block, int context, uint64_t sourceOffset, void* source, size_t size,
                       uint64_t targetOffset, void* target, uint32_t rank, uint64_t signalOffset, void* signal,
                       uint64_t value, uint32_t operation, void** request);
  Result (*iget)(void* block, int context, uint64_t remoteOffset, void* remote, size_t size, uint64_t localOffset,
                 void* local, uint32_t rank, void** request);
  Result (*iflush)(void* block, int context, void* window, uint32_t rank, void** request);
  Result (*test)(void* collComm, void* request, int* done);
  Result (*progress)(void* block);
  Result (*queryLastError)(void* block, bool* hasError);
  Result (*finalize)(void* instance);
};

struct RmaConfigV14 {
  int contexts;
  int trafficClass;
  int rankStride;
};

// Drops what only kernels need, and adds weak signals.
struct RmaV14 {
  static constexpr int kVersion = 14;
  using Properties = PropertiesV12;

  const char* name;
  Result (*init)(void** instance, uint64_t commId, Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(void* instance, int device, void* handle, void** listenComm);
  Result (*connect)(void* instance, void** handles, int ranks, int rank, void* listenComm, void** collComm);
  Result (*createContext)(void* collComm, RmaConfigV14* config, void** block);
  Result (*regMrSym)(void* collComm, void* data, size_t size, int type, uint64_t flags, void** window);
  Result (*regMrSymDmaBuf)(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, uint64_t flags,
                           void** window);
  Result (*deregMrSym)(void* collComm, void* window);
  Result (*destroyContext)(void* block);
  Result (*closeColl)(void* collComm);
  Result (*closeListen)(void* listenComm);
  Result (*iput)(void* block, int context, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
                 void* target, uint32_t rank, void** request);
  Result (*iputSignal)(void* block, int context, uint64_t sourceOffset, void* source, size_t size,
                       uint64_t targetOffset, void* target, uint32_t rank, uint64_t signalOffset, void* signal,
                       uint64_t value, uint32_t operation, bool isStrong, void** request);
  Result (*iget)(void* block, int context, uint64_t remoteOffset, void* remote, size_t size, uint64_t localOffset,
                 void* local, uint32_t rank, void** request);
  Result (*iflush)(void* block, int context, void* window, uint32_t rank, void** request);
  Result (*test)(void* collComm, void* request, int* done);
  Result (*progress)(void* block);
  Result (*queryLastError)(void* block, bool* hasError);
  Result (*finalize)(void* instance);
};

static_assert(sizeof(GinV11) == 152 && offsetof(GinV11, iput) == 104 && offsetof(GinV11, test) == 120);
static_assert(sizeof(GinV13) == 168 && offsetof(GinV13, iput) == 104 && offsetof(GinV13, test) == 136);
static_assert(sizeof(RmaV14) == 168 && offsetof(RmaV14, iput) == 104 && offsetof(RmaV14, test) == 136);

}  // namespace weft::nccl
