// The exported tables. All versions share one implementation, behind adapters where a signature changed.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "abi/net_calls.h"
#include "abi/table_filling.h"
#include "base/log.h"
#include "nccl/net.h"
#include "plugin/network_name.h"

namespace weft::abi {
namespace {

using nccl::Config;
using nccl::DeviceHandle;
using nccl::Logger;
using nccl::ProfilerCallback;

[[gnu::constructor]] void takeNetworkName() {
  const char* asked = std::getenv("NCCL_NET");
  plugin::networkNameFor(asked == nullptr ? "" : asked).copy(networkName.data(), networkName.size() - 1);
}

// The number is a service level or a type of service. verbs can pass on neither, efa and cxi have only named classes,
// and a class would hold for all communicators, which share their endpoints.
void warnOfTrafficClass(const Config* config) {
  static std::atomic_flag warned;
  if (config == nullptr || config->trafficClass <= 0 || warned.test_and_set()) return;
  base::warnPlainly(
      "a communicator's trafficClass has no effect, as all communicators share Weft's connections. To set one class "
      "for all, use /sys/kernel/config/rdma_cm/NIC/ports/1/default_roce_tos on RoCE, or the subnet manager's QoS "
      "policy on InfiniBand");
}

// The adapters below drop what Weft does not use: device handles and the profiler.
// Before v11 there is no context, and so no owner.

Status initV10(Logger logger, ProfilerCallback) { return initPermanently(10, logger); }
template <class Net>
Status initV11(void** context, uint64_t commId, Config* config, Logger logger, ProfilerCallback) {
  const Status status = init(Net::kVersion, context, commId, logger);
  if (status == Status::Ok) warnOfTrafficClass(config);
  return status;
}

Status listenV6(int device, void* handle, void** comm) { return listen(nullptr, device, handle, comm); }

Status connectV6(int device, void* handle, void** comm) { return connect(nullptr, device, handle, comm); }
Status connectV7(int device, void* handle, void** comm, DeviceHandle**) { return connectV6(device, handle, comm); }
Status connectV10(int device, Config* config, void* handle, void** comm, DeviceHandle**) {
  warnOfTrafficClass(config);
  return connectV6(device, handle, comm);
}
Status connectV11(void* context, int device, void* handle, void** comm, DeviceHandle**) {
  return connect(context, device, handle, comm);
}

Status acceptV7(void* listenComm, void** comm, DeviceHandle**) { return accept(listenComm, comm); }

Status isendV10(void* comm, void* data, size_t size, int tag, void* mhandle, void*, void** request) {
  return isend(comm, data, size, tag, mhandle, request);
}
Status irecvV10(void* comm, int n, void** data, size_t* sizes, int* tags, void** mhandles, void**, void** request) {
  return irecv(comm, n, data, sizes, tags, mhandles, request);
}

template <class Net>
constexpr Net makeTable() {
  Net net{};
  net.name = networkName.data();
  fill<&initV6<Net>, &initV10, &initV11<Net>>(net.init);
  fill<&devices>(net.devices);
  fill<&getProperties, &getOlderProperties<Net>>(net.getProperties);
  fill<&listenV6, &listen>(net.listen);
  fill<&connectV6, &connectV7, &connectV10, &connectV11>(net.connect);
  fill<&accept, &acceptV7>(net.accept);
  fill<&regMr<int>, &regMr<size_t>>(net.regMr);
  fill<&regMrDmaBuf>(net.regMrDmaBuf);
  fill<&deregMr>(net.deregMr);
  fill<&isend<int>, &isend<size_t>, &isendV10>(net.isend);
  fill<&irecv<int>, &irecv<size_t>, &irecvV10>(net.irecv);
  fill<&iflush>(net.iflush);
  fill<&test>(net.test);
  fill<&closeComm>(net.closeSend);
  fill<&closeComm>(net.closeRecv);
  fill<&closeListen>(net.closeListen);
  if constexpr (Net::kVersion >= 11) fill<&finalize>(net.finalize);
  return net;
}

}  // namespace

#define WEFT_EXPORT_NET(version)                                                                           \
  extern "C" [[gnu::visibility("default")]] constinit const nccl::NetV##version ncclNetPlugin_v##version = \
      makeTable<nccl::NetV##version>()

WEFT_EXPORT_NET(6);
WEFT_EXPORT_NET(7);
WEFT_EXPORT_NET(8);
WEFT_EXPORT_NET(9);
WEFT_EXPORT_NET(10);
WEFT_EXPORT_NET(11);
WEFT_EXPORT_NET(12);

}  // namespace weft::abi
