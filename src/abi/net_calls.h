// NCCL's net calls, for all ABI versions. Each checks its arguments and always stores its outputs, which NCCL does not
// clear.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nccl/properties.h"
#include "nccl/types.h"
#include "plugin/nccl_library.h"
#include "weft/status.h"

namespace weft::abi {

// `abi` is the version of the net table that was called. From then on, the log goes to that logger.
plugin::NcclLibrary identifyCaller(int abi, nccl::Logger logger);
Status initPermanently(int abi, nccl::Logger logger);
Status init(int abi, void** context, uint64_t commId, nccl::Logger logger);
Status finalize(void* context);

Status devices(int* count);
// Every older version's fields are among the newest's.
Status getProperties(int device, nccl::PropertiesV12* properties);
// The same for a table whose use does not show that NCCL has chosen Weft as its network.
Status describeDevice(int device, nccl::PropertiesV12* properties);

Status listen(void* context, int device, void* handle, void** listenComm);
Status connect(void* context, int device, void* handle, void** sendComm);
Status accept(void* listenComm, void** recvComm);
Status closeComm(void* comm);
Status closeListen(void* listenComm);

// Size is int in the older versions and size_t in the newer.
template <class Size>
Status regMr(void* comm, void* data, Size size, int type, void** mhandle);
Status regMrDmaBuf(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle);
Status deregMr(void* comm, void* mhandle);

template <class Size>
Status isend(void* sendComm, void* data, Size size, int tag, void* mhandle, void** request);
template <class Size>
Status irecv(void* recvComm, int n, void** data, Size* sizes, int* tags, void** mhandles, void** request);
Status iflush(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request);
Status test(void* request, int* done, int* sizes);

}  // namespace weft::abi
