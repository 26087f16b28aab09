// NCCL's calls for one-sided operations, as ncclRmaPlugin_v14 has them. They check their arguments as the net calls do.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nccl/rma.h"
#include "weft/status.h"

namespace weft::abi {

Status initOneSided(void** instance, uint64_t commId, nccl::Logger logger);
Status describeOneSided(int device, nccl::PropertiesV12* properties);
Status listenOneSided(void* instance, int device, void* handle, void** listenComm);
Status connectOneSided(void* instance, void** handles, int ranks, int rank, void* listenComm, void** collComm);
Status closeOneSidedListener(void* listenComm);
Status closeOneSided(void* collComm);

// A collComm serves as a block too.
Status createBlock(void* collComm, void** block);
Status destroyBlock(void* block);

Status regMrSym(void* collComm, void* data, size_t size, int type, uint64_t flags, void** window);
Status regMrSymDmaBuf(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, uint64_t flags,
                      void** window);
Status deregMrSym(void* collComm, void* window);

Status iput(void* block, int context, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
            void* target, uint32_t rank, void** request);
Status iputSignal(void* block, int context, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
                  void* target, uint32_t rank, uint64_t signalOffset, void* signal, uint64_t value, uint32_t operation,
                  void** request);
Status iget(void* block, int context, uint64_t remoteOffset, void* remote, size_t size, uint64_t localOffset,
            void* local, uint32_t rank, void** request);
Status iflushGets(void* block, int context, void* window, uint32_t rank, void** request);
Status testOneSided(void* collComm, void* request, int* done);
Status progressOneSided(void* block);
Status queryLastError(void* block, bool* hasError);

}  // namespace weft::abi
