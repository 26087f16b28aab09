// The tables that a CollNet plugin exports as ncclCollNetPlugin_v6 to ncclCollNetPlugin_v12.
//
// regMrDmaBuf and makeVDevice may be null. `type` and `reduction` are NCCL's ncclDataType_t and ncclRedOp_t.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nccl/properties.h"
#include "nccl/types.h"

namespace weft::nccl {

// Up to NCCL 2.22, the rest of a handle is lost on the way, and reading it overruns.
inline constexpr size_t kCollHandleBytes = 120;

// A part of a window.
template <class Size>
struct Part {
  void* mhandle;
  void* address;
  Size size;
};
static_assert(sizeof(Part<uint32_t>) == 24 && sizeof(Part<size_t>) == 24 && offsetof(Part<uint32_t>, size) == 16);

template <int Version, class Described>
struct CollNetFromV6 {
  static constexpr int kVersion = Version;
  using Properties = Described;

  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(void** handles, int ranks, int rank, void* listenComm, void** collComm);
  Result (*reduceSupport)(int type, int reduction, int* supported);
  Result (*regMr)(void* collComm, void* data, int size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* collComm, void* mhandle);
  Result (*iallreduce)(void* collComm, void* send, void* recv, int count, int type, int reduction, void* sendMhandle,
                       void* recvMhandle, void** request);
  Result (*iflush)(void* collComm, void* data, int size, void* mhandle, void** request);
  Result (*test)(void* request, int* done, int* size);
  Result (*closeColl)(void* collComm);
  Result (*closeListen)(void* listenComm);
};

// Adds the windowed collectives, and widens the size of a registration.
struct CollNetV8 {
  static constexpr int kVersion = 8;
  using Properties = PropertiesV8;

  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(void** handles, int ranks, int rank, void* listenComm, void** collComm);
  Result (*reduceSupport)(int type, int reduction, int* supported);
  Result (*regMr)(void* collComm, void* data, size_t size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* collComm, void* mhandle);
  Result (*iallreduce)(void* collComm, void* send, void* recv, int count, int type, int reduction, void* sendMhandle,
                       void* recvMhandle, void** request);
  Result (*iallgather)(void* collComm, void* send, int n, Part<uint32_t>* recvParts, size_t bytesPerRank,
                       size_t windowOffset, size_t windowBytes, void* sendMhandle, void** request);
  Result (*ireducescatter)(void* collComm, int n, Part<uint32_t>* sendParts, void* recv, size_t bytesPerRank,
                           size_t windowOffset, size_t windowBytes, int type, int reduction, void* recvMhandle,
                           void** request);
  Result (*iflush)(void* collComm, void* data, int size, void* mhandle, void** request);
  Result (*test)(void* request, int* done, int* size);
  Result (*closeColl)(void* collComm);
  Result (*closeListen)(void* listenComm);
};

// Widens counts and parts, and adds device fusion.
template <int Version>
struct CollNetFromV9 {
  static constexpr int kVersion = Version;
  using Properties = PropertiesV9;

  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(void** handles, int ranks, int rank, void* listenComm, void** collComm);
  Result (*reduceSupport)(int type, int reduction, int* supported);
  Result (*regMr)(void* collComm, void* data, size_t size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* collComm, void* mhandle);
  Result (*iallreduce)(void* collComm, void* send, void* recv, size_t count, int type, int reduction, void* sendMhandle,
                       void* recvMhandle, void** request);
  Result (*iallgather)(void* collComm, void* send, int n, Part<size_t>* recvParts, size_t bytesPerRank,
                       size_t windowOffset, size_t windowBytes, void* sendMhandle, void** request);
  Result (*ireducescatter)(void* collComm, int n, Part<size_t>* sendParts, void* recv, size_t bytesPerRank,
                           size_t windowOffset, size_t windowBytes, int type, int reduction, void* recvMhandle,
                           void** request);
  Result (*iflush)(void* collComm, void* data, int size, void* mhandle, void** request);
  Result (*test)(void* request, int* done, int* size);
  Result (*closeColl)(void* collComm);
  Result (*closeListen)(void* listenComm);
  Result (*makeVDevice)(int* device, decltype(Properties::vProps)* members);
};

// Adds a context per communicator.
template <int Version, class Described>
struct CollNetFromV11 {
  static constexpr int kVersion = Version;
  using Properties = Described;

  const char* name;
  Result (*init)(void** context, uint64_t commId, Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(void* context, int device, void* handle, void** listenComm);
  Result (*connect)(void** handles, int ranks, int rank, void* listenComm, void** collComm);
  Result (*reduceSupport)(int type, int reduction, int* supported);
  Result (*regMr)(void* collComm, void* data, size_t size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* collComm, void* mhandle);
  Result (*iallreduce)(void* collComm, void* send, void* recv, size_t count, int type, int reduction, void* sendMhandle,
                       void* recvMhandle, void** request);
  Result (*iallgather)(void* collComm, void* send, int n, Part<size_t>* recvParts, size_t bytesPerRank,
                       size_t windowOffset, size_t windowBytes, void* sendMhandle, void** request);
  Result (*ireducescatter)(void* collComm, int n, Part<size_t>* sendParts, void* recv, size_t bytesPerRank,
                           size_t windowOffset, size_t windowBytes, int type, int reduction, void* recvMhandle,
                           void** request);
  Result (*iflush)(void* collComm, void* data, int size, void* mhandle, void** request);
  Result (*test)(void* request, int* done, int* size);
  Result (*closeColl)(void* collComm);
  Result (*closeListen)(void* listenComm);
  Result (*makeVDevice)(int* device, decltype(Properties::vProps)* members);
  Result (*finalize)(void* context);
};

using CollNetV6 = CollNetFromV6<6, PropertiesV6>;
using CollNetV7 = CollNetFromV6<7, PropertiesV7>;
using CollNetV9 = CollNetFromV9<9>;
using CollNetV10 = CollNetFromV9<10>;
using CollNetV11 = CollNetFromV11<11, PropertiesV11>;
using CollNetV12 = CollNetFromV11<12, PropertiesV12>;

static_assert(sizeof(CollNetV6) == 120 && offsetof(CollNetV6, iallreduce) == 80 && offsetof(CollNetV6, iflush) == 88);
static_assert(sizeof(CollNetV7) == 120 && offsetof(CollNetV7, closeListen) == 112);
static_assert(sizeof(CollNetV8) == 136 && offsetof(CollNetV8, connect) == 40 && offsetof(CollNetV8, regMr) == 56 &&
              offsetof(CollNetV8, iallgather) == 88 && offsetof(CollNetV8, test) == 112);
static_assert(sizeof(CollNetV9) == 144 && sizeof(CollNetV10) == 144 && offsetof(CollNetV9, makeVDevice) == 136);
static_assert(sizeof(CollNetV11) == 152 && sizeof(CollNetV12) == 152 && offsetof(CollNetV12, finalize) == 144);

}  // namespace weft::nccl
