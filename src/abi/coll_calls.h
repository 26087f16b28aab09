// The CollNet calls, for all ABI versions. regMr, deregMr, test and closeColl are shared with net_calls.h.
#pragma once

#include <cstddef>

#include "nccl/collnet.h"
#include "weft/status.h"

namespace weft::abi {

Status listenForGroup(void* context, int device, void* handle, void** listenComm);
// Blocks until the ranks have agreed on whether the group has formed.
Status connectGroup(void** handles, int ranks, int rank, void* listenComm, void** collComm);
Status closeCollListener(void* listenComm);

Status reduceSupport(int type, int reduction, int* supported);

// Count and Size are 32 bits wide in the older versions.
template <class Count>
Status iallreduce(void* collComm, void* send, void* recv, Count count, int type, int reduction, void* sendMhandle,
                  void* recvMhandle, void** request);
template <class Size>
Status iallgather(void* collComm, void* send, int n, nccl::Part<Size>* recvParts, size_t bytesPerRank,
                  size_t windowOffset, size_t windowBytes, void* sendMhandle, void** request);
template <class Size>
Status ireducescatter(void* collComm, int n, nccl::Part<Size>* sendParts, void* recv, size_t bytesPerRank,
                      size_t windowOffset, size_t windowBytes, int type, int reduction, void* recvMhandle,
                      void** request);
Status iflushGroup(void* collComm, void* data, int size, void* mhandle, void** request);

}  // namespace weft::abi
