#include "abi/net_calls.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "abi/checks.h"
#include "abi/logging.h"
#include "abi/nvtx.h"
#include "abi/opaque.h"
#include "base/log.h"
#include "base/static_vector.h"
#include "base/try.h"
#include "plugin/plugin.h"
#include "weft/transport.h"

namespace weft::abi {
namespace {

using plugin::Plugin;

constexpr int kMaxComms = 65536;
constexpr size_t kMaxCollBytes = size_t{512} << 20;

static_assert(sizeof(Handle) <= nccl::kHandleBytes && kMaxReceives >= nccl::kMaxRequests);

[[gnu::cold, gnu::noinline]] Status refuseGroup(const char* call, int n) {
  return base::report(Status::InvalidArgument, "{}: a group of {} buffers is outside 1 to {}", call, n, kMaxGroup);
}

uint64_t capacityOf(std::span<const ReceiveBuffer> group) {
  uint64_t bytes = 0;
  for (const ReceiveBuffer& buffer : group) bytes += buffer.bytes;
  return bytes;
}

template <class Size>
Status registerOn(const char* call, void* comm, void* data, Size size, int type, std::optional<DmaBuf> dmaBuf,
                  void** mhandle) {
  if (mhandle == nullptr) return refuseNull(call, "mhandle");
  *mhandle = nullptr;
  WEFT_TRY(checkObject(call, "comm", comm));
  WEFT_TRY(checkBuffer(call, data, size, kMaxBufferBytes));
  Memory memory;
  WEFT_TRY(describeMemory(call, data, static_cast<size_t>(size), type, dmaBuf, memory));
  Registration* registration = nullptr;
  const Status status = fromOpaque<BasicComm>(comm).registerMemory(memory, registration);
  *mhandle = registration;
  return status;
}

}  // namespace

plugin::NcclLibrary identifyCaller(int abi, nccl::Logger logger) {
  logTo(logger);
  nvtx::lookForTool();
  return plugin::NcclLibrary::identify(abi, reinterpret_cast<const void*>(logger));
}

Status initPermanently(int abi, nccl::Logger logger) {
  return Plugin::instance().initPermanently(identifyCaller(abi, logger));
}

Status init(int abi, void** context, uint64_t commId, nccl::Logger logger) {
  const plugin::NcclLibrary caller = identifyCaller(abi, logger);
  if (context == nullptr) return refuseNull("init", "ctx");
  *context = nullptr;
  Owner owner = nullptr;
  const Status status = Plugin::instance().init(caller, commId, owner);
  *context = const_cast<void*>(owner);
  return status;
}

Status finalize(void* context) {
  Plugin::instance().finalize(context);
  return Status::Ok;
}

Status devices(int* count) {
  if (count == nullptr) return refuseNull("devices", "ndev");
  *count = 0;
  return Plugin::instance().countDevices(*count);
}

Status getProperties(int device, nccl::PropertiesV12* properties) {
  WEFT_TRY(describeDevice(device, properties));
  Plugin::noteNetworkInUse();
  return Status::Ok;
}

Status describeDevice(int device, nccl::PropertiesV12* properties) {
  if (properties == nullptr) return refuseNull("getProperties", "props");
  *properties = {};
  plugin::DeviceProperties found;
  WEFT_TRY(Plugin::instance().describeDevice(device, found));
  *properties = {
      .name = found.name,
      .pciPath = found.pciPath,
      .guid = found.guid,
      .ptrSupport =
          nccl::kPtrHost | (found.takesGpuPointers ? nccl::kPtrCuda : 0) | (found.takesDmaBufs ? nccl::kPtrDmaBuf : 0),
      .regIsGlobal = 1,
      .forceFlush = 0,
      .speed = static_cast<int>(found.speedMbps),
      .port = 1,
      .latency = found.latencyMicroseconds,
      .maxComms = kMaxComms,
      .maxRecvs = kMaxGroup,
      .netDeviceType = nccl::DeviceType::Host,
      .netDeviceVersion = 0,
      .vProps = {.ndevs = 1, .devs = {device}},
      .maxP2pBytes = kMaxMessageBytes,
      .maxCollBytes = kMaxCollBytes,
      .maxMultiRequestSize = 1,
      .railId = -1,
      .planeId = -1,
  };
  return Status::Ok;
}

Status listen(void* context, int device, void* handle, void** listenComm) {
  if (listenComm == nullptr) return refuseNull("listen", "listenComm");
  *listenComm = nullptr;
  if (handle == nullptr) return refuseNull("listen", "handle");
  std::memset(handle, 0, nccl::kHandleBytes);
  Transport* transport = nullptr;
  WEFT_TRY(Plugin::instance().openDevice(device, transport));

  Handle ours{};
  Listener* listener = nullptr;
  WEFT_TRY(transport->listen(context, ours, listener));
  std::memcpy(handle, ours.data(), ours.size());
  *listenComm = toOpaque(listener);
  return Status::Ok;
}

Status connect(void* context, int device, void* handle, void** sendComm) {
  if (sendComm == nullptr) return refuseNull("connect", "sendComm");
  *sendComm = nullptr;
  if (handle == nullptr) return refuseNull("connect", "handle");
  Transport* transport = nullptr;
  WEFT_TRY(Plugin::instance().openDevice(device, transport));

  Handle ours;
  std::memcpy(ours.data(), handle, ours.size());
  SendComm* comm = nullptr;
  const Status status = transport->connect(context, ours, comm);
  *sendComm = toOpaque(comm);
  return status;
}

Status accept(void* listenComm, void** recvComm) {
  if (recvComm == nullptr) return refuseNull("accept", "recvComm");
  *recvComm = nullptr;
  WEFT_TRY(checkObject("accept", "listenComm", listenComm));
  RecvComm* comm = nullptr;
  const Status status = fromOpaque<Listener>(listenComm).accept(comm);
  *recvComm = toOpaque(comm);
  return status;
}

// Closing and deregistering succeed wherever they can, because an error makes NCCL abandon the rest of its clean-up.
Status closeComm(void* comm) {
  if (nvtx::isOn()) nvtx::endAllOf(comm);
  if (!isOurs(comm)) return Status::Ok;
  fromOpaque<BasicComm>(comm).close();
  Plugin::instance().awaitDelivery();
  return Status::Ok;
}

Status closeListen(void* listenComm) {
  if (isOurs(listenComm)) fromOpaque<Listener>(listenComm).close();
  return Status::Ok;
}

Status deregMr(void* comm, void* mhandle) {
  if (mhandle == nullptr) return Status::Ok;
  if (comm == nullptr) return refuseNull("deregMr", "comm");
  if (isOurs(comm)) fromOpaque<BasicComm>(comm).deregisterMemory(static_cast<Registration*>(mhandle));
  return Status::Ok;
}

template <class Size>
Status regMr(void* comm, void* data, Size size, int type, void** mhandle) {
  return registerOn("regMr", comm, data, size, type, std::nullopt, mhandle);
}

Status regMrDmaBuf(void* comm, void* data, size_t size, int type, uint64_t offset, int fd, void** mhandle) {
  return registerOn("regMrDmaBuf", comm, data, size, type, dmaBufOf(type, offset, fd), mhandle);
}

template <class Size>
Status isend(void* sendComm, void* data, Size size, int tag, void* mhandle, void** request) {
  if (request == nullptr) return refuseNull("isend", "request");
  *request = nullptr;
  WEFT_TRY(checkObject("isend", "sendComm", sendComm));
  WEFT_TRY(checkBuffer("isend", data, size, kMaxMessageBytes));

  const SendBuffer buffer{static_cast<const std::byte*>(data), static_cast<size_t>(size), tag,
                          static_cast<Registration*>(mhandle)};
  Request* posted = nullptr;
  const Status status = fromOpaque<SendComm>(sendComm).send(buffer, posted);
  *request = toOpaque(posted);
  if (nvtx::isOn()) nvtx::begin("send", buffer.bytes, sendComm, *request);
  return status;
}

template <class Size>
Status irecv(void* recvComm, int n, void** data, Size* sizes, int* tags, void** mhandles, void** request) {
  if (request == nullptr) return refuseNull("irecv", "request");
  // NCCL marks a buffer that the GPU polls (LL, LL128) by presetting *request. Only the ABI versions with size_t sizes
  // do so; in older ones it is uninitialised.
  const bool polled =
      std::is_same_v<Size, size_t> && reinterpret_cast<uintptr_t>(*request) == nccl::kOptionalCompletion;
  *request = nullptr;
  WEFT_TRY(checkObject("irecv", "recvComm", recvComm));
  if (n < 1 || std::cmp_greater(n, kMaxGroup)) return refuseGroup("irecv", n);
  if (data == nullptr || sizes == nullptr || tags == nullptr) return refuseNull("irecv", "data, sizes or tags");

  base::StaticVector<ReceiveBuffer, kMaxGroup> group;
  for (int i = 0; i < n; ++i) {
    WEFT_TRY(checkBuffer("irecv", data[i], sizes[i], kMaxBufferBytes));
    // A buffer may be larger than any message.
    group.push(static_cast<std::byte*>(data[i]), std::min(static_cast<size_t>(sizes[i]), kMaxMessageBytes), tags[i],
               mhandles == nullptr ? nullptr : static_cast<Registration*>(mhandles[i]), polled);
  }
  Request* posted = nullptr;
  const Status status = fromOpaque<RecvComm>(recvComm).receive(group, posted);
  *request = toOpaque(posted);
  if (nvtx::isOn()) nvtx::begin("receive", capacityOf(group), recvComm, *request);
  return status;
}

// A null request means that the flush has finished.
Status iflush(void* recvComm, int n, void** /*data*/, int* /*sizes*/, void** mhandles, void** request) {
  if (request == nullptr) return refuseNull("iflush", "request");
  *request = nullptr;
  WEFT_TRY(checkObject("iflush", "recvComm", recvComm));
  if (n < 0 || std::cmp_greater(n, kMaxGroup)) return refuseGroup("iflush", n);

  std::array<ReceiveBuffer, kMaxGroup> group;
  const size_t count = mhandles == nullptr ? 0 : static_cast<size_t>(n);
  for (size_t i = 0; i < count; ++i) group[i].registration = static_cast<Registration*>(mhandles[i]);
  Request* posted = nullptr;
  const Status status = fromOpaque<RecvComm>(recvComm).flush({group.data(), count}, posted);
  *request = toOpaque(posted);
  if (nvtx::isOn()) nvtx::begin("flush", 0, recvComm, *request);
  return status;
}

Status test(void* request, int* done, int* sizes) {
  if (done == nullptr) return refuseNull("test", "done");
  *done = 0;
  WEFT_TRY(checkObject("test", "request", request));
  bool finished = false;
  const Status status = fromOpaque<Request>(request).test(finished, sizes);
  *done = finished ? 1 : 0;
  if (nvtx::isOn() && (finished || status != Status::Ok)) nvtx::end(request);
  return status;
}

template Status regMr(void*, void*, int, int, void**);
template Status regMr(void*, void*, size_t, int, void**);
template Status isend(void*, void*, int, int, void*, void**);
template Status isend(void*, void*, size_t, int, void*, void**);
template Status irecv(void*, int, void**, int*, int*, void**, void**);
template Status irecv(void*, int, void**, size_t*, int*, void**, void**);

}  // namespace weft::abi
