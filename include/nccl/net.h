// The tables that a net plugin exports as ncclNetPlugin_v6 to ncclNetPlugin_v12.
//
// regMrDmaBuf, getDeviceMr, irecvConsumed, makeVDevice and setNetAttr may be null.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nccl/properties.h"
#include "nccl/types.h"

namespace weft::nccl {

struct NetV6 {
  static constexpr int kVersion = 6;
  using Properties = PropertiesV6;

  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(int device, void* handle, void** sendComm);
  Result (*accept)(void* listenComm, void** recvComm);
  Result (*regMr)(void* comm, void* data, int size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* comm, void* mhandle);
  Result (*isend)(void* sendComm, void* data, int size, int tag, void* mhandle, void** request);
  Result (*irecv)(void* recvComm, int n, void** data, int* sizes, int* tags, void** mhandles, void** request);
  Result (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*closeSend)(void* sendComm);
  Result (*closeRecv)(void* recvComm);
  Result (*closeListen)(void* listenComm);
};

// Adds device handles.
struct NetV7 {
  static constexpr int kVersion = 7;
  using Properties = PropertiesV7;

  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(int device, void* handle, void** sendComm, DeviceHandle** sendDevice);
  Result (*accept)(void* listenComm, void** recvComm, DeviceHandle** recvDevice);
  Result (*regMr)(void* comm, void* data, int size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* comm, void* mhandle);
  Result (*isend)(void* sendComm, void* data, int size, int tag, void* mhandle, void** request);
  Result (*irecv)(void* recvComm, int n, void** data, int* sizes, int* tags, void** mhandles, void** request);
  Result (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*closeSend)(void* sendComm);
  Result (*closeRecv)(void* recvComm);
  Result (*closeListen)(void* listenComm);
  Result (*getDeviceMr)(void* comm, void* mhandle, void** deviceMhandle);
  Result (*irecvConsumed)(void* recvComm, int n, void* request);
};

// Widens the size of a registration.
struct NetV8 {
  static constexpr int kVersion = 8;
  using Properties = PropertiesV8;

  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(int device, void* handle, void** sendComm, DeviceHandle** sendDevice);
  Result (*accept)(void* listenComm, void** recvComm, DeviceHandle** recvDevice);
  Result (*regMr)(void* comm, void* data, size_t size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* comm, void* mhandle);
  Result (*isend)(void* sendComm, void* data, int size, int tag, void* mhandle, void** request);
  Result (*irecv)(void* recvComm, int n, void** data, int* sizes, int* tags, void** mhandles, void** request);
  Result (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*closeSend)(void* sendComm);
  Result (*closeRecv)(void* recvComm);
  Result (*closeListen)(void* listenComm);
  Result (*getDeviceMr)(void* comm, void* mhandle, void** deviceMhandle);
  Result (*irecvConsumed)(void* recvComm, int n, void* request);
};

// Widens the sizes of messages, though not in iflush and test, and adds fused devices.
struct NetV9 {
  static constexpr int kVersion = 9;
  using Properties = PropertiesV9;

  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(int device, void* handle, void** sendComm, DeviceHandle** sendDevice);
  Result (*accept)(void* listenComm, void** recvComm, DeviceHandle** recvDevice);
  Result (*regMr)(void* comm, void* data, size_t size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* comm, void* mhandle);
  Result (*isend)(void* sendComm, void* data, size_t size, int tag, void* mhandle, void** request);
  Result (*irecv)(void* recvComm, int n, void** data, size_t* sizes, int* tags, void** mhandles, void** request);
  Result (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*closeSend)(void* sendComm);
  Result (*closeRecv)(void* recvComm);
  Result (*closeListen)(void* listenComm);
  Result (*getDeviceMr)(void* comm, void* mhandle, void** deviceMhandle);
  Result (*irecvConsumed)(void* recvComm, int n, void* request);
  Result (*makeVDevice)(int* device, decltype(Properties::vProps)* members);
};

// Adds the profiler and the traffic class.
struct NetV10 {
  static constexpr int kVersion = 10;
  using Properties = PropertiesV10;

  const char* name;
  Result (*init)(Logger logger, ProfilerCallback profiler);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(int device, void* handle, void** listenComm);
  Result (*connect)(int device, Config* config, void* handle, void** sendComm, DeviceHandle** sendDevice);
  Result (*accept)(void* listenComm, void** recvComm, DeviceHandle** recvDevice);
  Result (*regMr)(void* comm, void* data, size_t size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* comm, void* mhandle);
  Result (*isend)(void* sendComm, void* data, size_t size, int tag, void* mhandle, void* phandle, void** request);
  Result (*irecv)(void* recvComm, int n, void** data, size_t* sizes, int* tags, void** mhandles, void** phandles,
                  void** request);
  Result (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*closeSend)(void* sendComm);
  Result (*closeRecv)(void* recvComm);
  Result (*closeListen)(void* listenComm);
  Result (*getDeviceMr)(void* comm, void* mhandle, void** deviceMhandle);
  Result (*irecvConsumed)(void* recvComm, int n, void* request);
  Result (*makeVDevice)(int* device, decltype(Properties::vProps)* members);
};

// Adds a context per communicator, and finalize. v12 differs from v11 only in its properties.
template <int Version, class VersionedProperties>
struct NetWithContext {
  static constexpr int kVersion = Version;
  using Properties = VersionedProperties;

  const char* name;
  Result (*init)(void** context, uint64_t commId, Config* config, Logger logger, ProfilerCallback profiler);
  Result (*devices)(int* count);
  Result (*getProperties)(int device, Properties* properties);
  Result (*listen)(void* context, int device, void* handle, void** listenComm);
  Result (*connect)(void* context, int device, void* handle, void** sendComm, DeviceHandle** sendDevice);
  Result (*accept)(void* listenComm, void** recvComm, DeviceHandle** recvDevice);
  Result (*regMr)(void* comm, void* data, size_t size, int type, void** mhandle);
  Result (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
  Result (*deregMr)(void* comm, void* mhandle);
  Result (*isend)(void* sendComm, void* data, size_t size, int tag, void* mhandle, void* phandle, void** request);
  Result (*irecv)(void* recvComm, int n, void** data, size_t* sizes, int* tags, void** mhandles, void** phandles,
                  void** request);
  Result (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*closeSend)(void* sendComm);
  Result (*closeRecv)(void* recvComm);
  Result (*closeListen)(void* listenComm);
  Result (*getDeviceMr)(void* comm, void* mhandle, void** deviceMhandle);
  Result (*irecvConsumed)(void* recvComm, int n, void* request);
  Result (*makeVDevice)(int* device, decltype(Properties::vProps)* members);
  Result (*finalize)(void* context);
  Result (*setNetAttr)(void* context, NetAttributes* attributes);
};
using NetV11 = NetWithContext<11, PropertiesV11>;
using NetV12 = NetWithContext<12, PropertiesV12>;

template <class Net>
inline constexpr bool kHasCommonLayout = offsetof(Net, init) == 8 && offsetof(Net, listen) == 32 &&
                                         offsetof(Net, regMr) == 56 && offsetof(Net, isend) == 80 &&
                                         offsetof(Net, test) == 104 && offsetof(Net, closeListen) == 128;

static_assert(kHasCommonLayout<NetV6> && sizeof(NetV6) == 136);
static_assert(kHasCommonLayout<NetV7> && sizeof(NetV7) == 152 && offsetof(NetV7, irecvConsumed) == 144);
static_assert(kHasCommonLayout<NetV8> && sizeof(NetV8) == 152 && offsetof(NetV8, irecvConsumed) == 144);
static_assert(kHasCommonLayout<NetV9> && sizeof(NetV9) == 160 && offsetof(NetV9, makeVDevice) == 152);
static_assert(kHasCommonLayout<NetV10> && sizeof(NetV10) == 160 && offsetof(NetV10, makeVDevice) == 152);
static_assert(kHasCommonLayout<NetV11> && sizeof(NetV11) == 176 && offsetof(NetV11, finalize) == 160);
static_assert(kHasCommonLayout<NetV12> && sizeof(NetV12) == 176 && offsetof(NetV12, finalize) == 160);

}  // namespace weft::nccl
