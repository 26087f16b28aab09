// The exported tables for one-sided operations. Between them they serve every NCCL from 2.28.7 on.
#include <cstddef>
#include <cstdint>

#include "abi/net_calls.h"
#include "abi/rma_calls.h"
#include "abi/table_filling.h"
#include "nccl/rma.h"

namespace weft::abi {
namespace {

Status describeOneSidedV11(int device, nccl::PropertiesV11* properties) {
  return describeOlder<11>(describeOneSided, device, properties);
}

// Kernels need nothing of a proxy's plugin, so there is no device handle, and their window is the same as NCCL's.
Status createBlockV11(void* collComm, int /*signals*/, int /*counters*/, void** block, nccl::DeviceHandle** handle) {
  if (handle != nullptr) *handle = nullptr;
  return createBlock(collComm, block);
}
Status createBlockV13(void* collComm, nccl::GinConfigV13* /*config*/, void** block, nccl::DeviceHandle** handle) {
  return createBlockV11(collComm, 0, 0, block, handle);
}
Status createBlockV14(void* collComm, nccl::RmaConfigV14* /*config*/, void** block) {
  return createBlock(collComm, block);
}

Status regMrSymDmaBufV11(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, uint64_t flags,
                         void** window, void** kernelWindow) {
  const Status status = regMrSymDmaBuf(collComm, data, size, type, offset, fd, flags, window);
  if (kernelWindow != nullptr) *kernelWindow = window != nullptr ? *window : nullptr;
  return status;
}
Status regMrSymV11(void* collComm, void* data, size_t size, int type, uint64_t flags, void** window,
                   void** kernelWindow) {
  return regMrSymDmaBufV11(collComm, data, size, type, 0, -1, flags, window, kernelWindow);
}

Status iputV11(void* collComm, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset, void* target,
               uint32_t rank, void** request) {
  return iput(collComm, 0, sourceOffset, source, size, targetOffset, target, rank, request);
}
Status iputSignalV11(void* collComm, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
                     void* target, uint32_t rank, uint64_t signalOffset, void* signal, uint64_t value,
                     uint32_t operation, void** request) {
  return iputSignal(collComm, 0, sourceOffset, source, size, targetOffset, target, rank, signalOffset, signal, value,
                    operation, request);
}
// Every signal is strong.
Status iputSignalV14(void* block, int context, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
                     void* target, uint32_t rank, uint64_t signalOffset, void* signal, uint64_t value,
                     uint32_t operation, bool /*isStrong*/, void** request) {
  return iputSignal(block, context, sourceOffset, source, size, targetOffset, target, rank, signalOffset, signal, value,
                    operation, request);
}

template <class Table>
constexpr Table makeOneSidedTable() {
  Table table{};
  table.name = networkName.data();
  fill<&initOneSided>(table.init);
  fill<&devices>(table.devices);
  fill<&describeOneSided, &describeOneSidedV11>(table.getProperties);
  fill<&listenOneSided>(table.listen);
  fill<&connectOneSided>(table.connect);
  fill<&createBlockV11, &createBlockV13, &createBlockV14>(table.createContext);
  fill<&regMrSym, &regMrSymV11>(table.regMrSym);
  fill<&regMrSymDmaBuf, &regMrSymDmaBufV11>(table.regMrSymDmaBuf);
  fill<&deregMrSym>(table.deregMrSym);
  fill<&destroyBlock>(table.destroyContext);
  fill<&closeOneSided>(table.closeColl);
  fill<&closeOneSidedListener>(table.closeListen);
  fill<&iput, &iputV11>(table.iput);
  fill<&iputSignal, &iputSignalV11, &iputSignalV14>(table.iputSignal);
  if constexpr (Table::kVersion >= 13) {
    fill<&iget>(table.iget);
    fill<&iflushGets>(table.iflush);
  }
  fill<&testOneSided>(table.test);
  fill<&progressOneSided>(table.progress);
  fill<&queryLastError>(table.queryLastError);
  fill<&finalize>(table.finalize);
  return table;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] constinit const auto ncclGinPlugin_v11 = makeOneSidedTable<nccl::GinV11>();
extern "C" [[gnu::visibility("default")]] constinit const auto ncclGinPlugin_v13 = makeOneSidedTable<nccl::GinV13>();
extern "C" [[gnu::visibility("default")]] constinit const auto ncclRmaPlugin_v14 = makeOneSidedTable<nccl::RmaV14>();

}  // namespace weft::abi
