#include "abi/coll_calls.h"

#include <cstdint>
#include <cstring>
#include <vector>

#include "abi/checks.h"
#include "abi/nvtx.h"
#include "base/try.h"
#include "coll/rank/groups.h"
#include "plugin/plugin.h"
#include "stats/counters.h"
#include "weft/collective.h"

namespace weft::abi {
namespace {

static_assert(sizeof(coll::CollHandle) == nccl::kCollHandleBytes);

bool isKnown(int type, int reduction) {
  return type >= 0 && std::cmp_less(type, kDataTypes) && reduction >= 0 && std::cmp_less(reduction, kReductions);
}

// RCCL's fp8 has another exponent bias and another NaN than NCCL's, which is the one that the reducers know.
bool isForeignFloat8(int type) {
  const auto known = static_cast<DataType>(type);
  return (known == DataType::Float8E4M3 || known == DataType::Float8E5M2) && plugin::Plugin::instance().servesRccl();
}

Status checkCall(const char* call, void* collComm, int type, int reduction, void** request) {
  if (request == nullptr) return refuseNull(call, "request");
  *request = nullptr;
  WEFT_TRY(checkObject(call, "collComm", collComm));
  if (isKnown(type, reduction)) {
    return isForeignFloat8(type) ? base::report(Status::InvalidArgument, "{}: RCCL's fp8 is not supported", call)
                                 : Status::Ok;
  }
  return base::report(Status::InvalidArgument,
                      "{}: data type {} with operation {} is not supported: the types are 0 to "
                      "{}, and the operations 0 to {}",
                      call, type, reduction, kDataTypes - 1, kReductions - 1);
}

Extent extentOf(void* data, size_t bytes, void* mhandle) {
  return {static_cast<std::byte*>(data), bytes, static_cast<Registration*>(mhandle)};
}

Status start(void* collComm, const Collective& collective, std::span<const Extent> input,
             std::span<const Extent> output, void** request) {
  Request* started = nullptr;
  const Status status = fromOpaque<CollComm>(collComm).start(collective, input, output, started);
  *request = toOpaque(started);
  if (nvtx::isOn())
    nvtx::begin(stats::kCollectiveNames.at(static_cast<size_t>(collective.kind)), collective.windowBytes, collComm,
                *request);
  return status;
}

// `own` is this rank's side: an all-gather's input, or a reduce-scatter's output.
template <class Size>
Status startWindowed(const char* call, void* collComm, const Collective& collective, const Extent& own, int n,
                     const nccl::Part<Size>* parts, void** request) {
  if (n < 0) return base::report(Status::InvalidArgument, "{}: the number of parts is {}", call, n);
  if (n > 0 && parts == nullptr) return refuseNull(call, "parts");
  const auto convert = [](const nccl::Part<Size>& part) { return extentOf(part.address, part.size, part.mhandle); };
  // NCCL passes one part, which then needs no allocation.
  const Extent only = n == 1 ? convert(*parts) : Extent{};
  std::vector<Extent> several(n == 1 ? 0 : static_cast<size_t>(n));
  std::transform(parts, parts + several.size(), several.begin(), convert);
  const std::span<const Extent> window = n == 1 ? std::span(&only, 1) : std::span<const Extent>(several);
  if (collective.kind == CollectiveKind::AllGather) return start(collComm, collective, {&own, 1}, window, request);
  return start(collComm, collective, window, {&own, 1}, request);
}

}  // namespace

Status listenForGroup(void* context, int device, void* handle, void** listenComm) {
  if (listenComm == nullptr) return refuseNull("listen", "listenComm");
  *listenComm = nullptr;
  if (handle == nullptr) return refuseNull("listen", "handle");
  coll::CollListener* listener = nullptr;
  WEFT_TRY(plugin::Plugin::instance().openCollListener(context, device, listener));
  std::memcpy(handle, listener->handle().data(), nccl::kCollHandleBytes);
  *listenComm = toOpaque(listener);
  return Status::Ok;
}

Status connectGroup(void** handles, int ranks, int rank, void* listenComm, void** collComm) {
  if (collComm == nullptr) return refuseNull("connect", "collComm");
  *collComm = nullptr;
  WEFT_TRY(checkObject("connect", "listenComm", listenComm));
  if (ranks < 1 || std::cmp_greater(ranks, coll::kMaxRanks) || rank < 0 || rank >= ranks) {
    return base::report(Status::InvalidArgument,
                        "connect: there is no rank {} of {}: a group has 1 to {} ranks, counted from 0", rank, ranks,
                        coll::kMaxRanks);
  }
  if (handles == nullptr || std::count(handles, handles + ranks, nullptr) > 0) return refuseNull("connect", "a handle");
  std::vector<coll::CollHandle> ours(static_cast<size_t>(ranks));
  for (size_t i = 0; i < ours.size(); ++i) std::memcpy(ours[i].data(), handles[i], nccl::kCollHandleBytes);

  CollComm* comm = nullptr;
  const Status status = plugin::Plugin::instance().join(fromOpaque<coll::CollListener>(listenComm), ours,
                                                        static_cast<uint32_t>(rank), comm);
  *collComm = toOpaque(comm);
  return status;
}

Status closeCollListener(void* listenComm) {
  if (isOurs(listenComm)) plugin::Plugin::instance().closeCollListener(fromOpaque<coll::CollListener>(listenComm));
  return Status::Ok;
}

// An error for an unknown pair would turn CollNet off.
Status reduceSupport(int type, int reduction, int* supported) {
  if (supported == nullptr) return refuseNull("reduceSupport", "supported");
  *supported = isKnown(type, reduction) && !isForeignFloat8(type) ? 1 : 0;
  return Status::Ok;
}

template <class Count>
Status iallreduce(void* collComm, void* send, void* recv, Count count, int type, int reduction, void* sendMhandle,
                  void* recvMhandle, void** request) {
  WEFT_TRY(checkCall("iallreduce", collComm, type, reduction, request));
  const size_t width = widthOf(static_cast<DataType>(type));
  if (std::cmp_less(count, 0) || std::cmp_greater(count, kMaxMessageBytes / width)) {
    return base::report(Status::InvalidArgument, "iallreduce: a count of {} is outside 0 to {}", count,
                        kMaxMessageBytes / width);
  }
  const size_t bytes = static_cast<size_t>(count) * width;
  const Collective collective{
      CollectiveKind::AllReduce, static_cast<DataType>(type), static_cast<Reduction>(reduction), 0, 0, bytes};
  const Extent input = extentOf(send, bytes, sendMhandle);
  const Extent output = extentOf(recv, bytes, recvMhandle);
  return start(collComm, collective, {&input, 1}, {&output, 1}, request);
}

template <class Size>
Status iallgather(void* collComm, void* send, int n, nccl::Part<Size>* recvParts, size_t bytesPerRank,
                  size_t windowOffset, size_t windowBytes, void* sendMhandle, void** request) {
  WEFT_TRY(checkCall("iallgather", collComm, 0, 0, request));
  const Collective collective{
      CollectiveKind::AllGather, DataType::Uint8, Reduction::Sum, bytesPerRank, windowOffset, windowBytes};
  return startWindowed("iallgather", collComm, collective, extentOf(send, windowBytes, sendMhandle), n, recvParts,
                       request);
}

template <class Size>
Status ireducescatter(void* collComm, int n, nccl::Part<Size>* sendParts, void* recv, size_t bytesPerRank,
                      size_t windowOffset, size_t windowBytes, int type, int reduction, void* recvMhandle,
                      void** request) {
  WEFT_TRY(checkCall("ireducescatter", collComm, type, reduction, request));
  const Collective collective{CollectiveKind::ReduceScatter,
                              static_cast<DataType>(type),
                              static_cast<Reduction>(reduction),
                              bytesPerRank,
                              windowOffset,
                              windowBytes};
  return startWindowed("ireducescatter", collComm, collective, extentOf(recv, windowBytes, recvMhandle), n, sendParts,
                       request);
}

// A null request means that the flush has finished. NCCL may pass a dummy range, so only the mhandle is used.
Status iflushGroup(void* collComm, void* /*data*/, int /*size*/, void* mhandle, void** request) {
  WEFT_TRY(checkCall("iflush", collComm, 0, 0, request));
  Request* posted = nullptr;
  const Status status = fromOpaque<CollComm>(collComm).flush(static_cast<Registration*>(mhandle), posted);
  *request = toOpaque(posted);
  if (nvtx::isOn()) nvtx::begin("flush", 0, collComm, *request);
  return status;
}

template Status iallreduce(void*, void*, void*, int, int, int, void*, void*, void**);
template Status iallreduce(void*, void*, void*, size_t, int, int, void*, void*, void**);
template Status iallgather(void*, void*, int, nccl::Part<uint32_t>*, size_t, size_t, size_t, void*, void**);
template Status iallgather(void*, void*, int, nccl::Part<size_t>*, size_t, size_t, size_t, void*, void**);
template Status ireducescatter(void*, int, nccl::Part<uint32_t>*, void*, size_t, size_t, size_t, int, int, void*,
                               void**);
template Status ireducescatter(void*, int, nccl::Part<size_t>*, void*, size_t, size_t, size_t, int, int, void*, void**);

}  // namespace weft::abi
