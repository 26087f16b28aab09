// The exported CollNet tables. NCCL lets a CollNet device's properties override the net device's, so both tables use
// the same getProperties.
#include <cstddef>
#include <cstdint>

#include "abi/coll_calls.h"
#include "abi/net_calls.h"
#include "abi/table_filling.h"
#include "nccl/collnet.h"

namespace weft::abi {
namespace {

template <class Table>
Status initGroupsV11(void** context, uint64_t commId, nccl::Logger logger) {
  return init(Table::kVersion, context, commId, logger);
}

Status listenForGroupV6(int device, void* handle, void** comm) { return listenForGroup(nullptr, device, handle, comm); }

template <class Table>
constexpr Table makeCollTable() {
  Table table{};
  table.name = networkName.data();
  fill<&initV6<Table>, &initGroupsV11<Table>>(table.init);
  fill<&devices>(table.devices);
  fill<&getProperties, &getOlderProperties<Table>>(table.getProperties);
  fill<&listenForGroupV6, &listenForGroup>(table.listen);
  fill<&connectGroup>(table.connect);
  fill<&reduceSupport>(table.reduceSupport);
  fill<&regMr<int>, &regMr<size_t>>(table.regMr);
  fill<&regMrDmaBuf>(table.regMrDmaBuf);
  fill<&deregMr>(table.deregMr);
  fill<&iallreduce<int>, &iallreduce<size_t>>(table.iallreduce);
  if constexpr (Table::kVersion >= 8) {
    fill<&iallgather<uint32_t>, &iallgather<size_t>>(table.iallgather);
    fill<&ireducescatter<uint32_t>, &ireducescatter<size_t>>(table.ireducescatter);
  }
  fill<&iflushGroup>(table.iflush);
  fill<&test>(table.test);
  fill<&closeComm>(table.closeColl);
  fill<&closeCollListener>(table.closeListen);
  if constexpr (Table::kVersion >= 11) fill<&finalize>(table.finalize);
  return table;
}

}  // namespace

#define WEFT_EXPORT_COLLNET(version)                                                                               \
  extern "C" [[gnu::visibility("default")]] constinit const nccl::CollNetV##version ncclCollNetPlugin_v##version = \
      makeCollTable<nccl::CollNetV##version>()

WEFT_EXPORT_COLLNET(6);
WEFT_EXPORT_COLLNET(7);
WEFT_EXPORT_COLLNET(8);
WEFT_EXPORT_COLLNET(9);
WEFT_EXPORT_COLLNET(10);
WEFT_EXPORT_COLLNET(11);
WEFT_EXPORT_COLLNET(12);

}  // namespace weft::abi
