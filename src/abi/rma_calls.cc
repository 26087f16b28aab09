#include "abi/rma_calls.h"

#include <cstring>
#include <vector>

#include "abi/checks.h"
#include "abi/net_calls.h"
#include "base/try.h"
#include "plugin/one_sided.h"
#include "plugin/plugin.h"

namespace weft::abi {
namespace {

using GroupListener = plugin::OneSided::GroupListener;

rma::Group& groupOf(void* block) { return fromOpaque<rma::Context>(block).group; }

rma::Place placeIn(void* window, uint64_t offset) { return {static_cast<rma::Window*>(window), offset}; }

Status registerWindow(const char* call, void* collComm, void* data, size_t size, int type, std::optional<DmaBuf> dmaBuf,
                      uint64_t flags, void** window) {
  if (window == nullptr) return refuseNull(call, "mhandle");
  *window = nullptr;
  WEFT_TRY(checkObject(call, "collComm", collComm));
  WEFT_TRY(checkBuffer(call, data, size, kMaxBufferBytes));
  Memory memory;
  WEFT_TRY(describeMemory(call, data, size, type, dmaBuf, memory));
  rma::Window* made = nullptr;
  const Status status = plugin::Plugin::instance().oneSided().registerWindow(
      groupOf(collComm), memory, (flags & nccl::kWindowIsStrictlyOrdered) != 0,
      (flags & nccl::kSignalsAreNeverReset) != 0, made);
  *window = made;
  return status;
}

// `begin` starts the operation in a context.
template <class Begin>
Status startOperation(const char* call, void* block, void** request, Begin begin) {
  if (request == nullptr) return refuseNull(call, "request");
  *request = nullptr;
  WEFT_TRY(checkObject(call, "the context", block));
  Request* started = nullptr;
  const Status status = begin(fromOpaque<rma::Context>(block), started);
  *request = toOpaque(started);
  return status;
}

}  // namespace

Status initOneSided(void** instance, uint64_t /*commId*/, nccl::Logger logger) {
  const plugin::NcclLibrary caller = identifyCaller(0, logger);
  if (instance == nullptr) return refuseNull("init", "ctx");
  Owner owner = nullptr;
  const Status status = plugin::Plugin::instance().initOneSided(caller, owner);
  *instance = const_cast<void*>(owner);
  return status;
}

// The rest is as in the net table, since NCCL merges the two views of a device.
Status describeOneSided(int device, nccl::PropertiesV12* properties) {
  WEFT_TRY(describeDevice(device, properties));
  properties->netDeviceType = nccl::DeviceType::GinProxy;
  return Status::Ok;
}

Status listenOneSided(void* instance, int device, void* handle, void** listenComm) {
  if (listenComm == nullptr) return refuseNull("listen", "listenComm");
  *listenComm = nullptr;
  if (handle == nullptr) return refuseNull("listen", "handle");
  std::memset(handle, 0, nccl::kHandleBytes);
  Handle ours{};
  GroupListener* listener = nullptr;
  WEFT_TRY(plugin::Plugin::instance().listenOneSided(instance, device, ours, listener));
  std::memcpy(handle, ours.data(), ours.size());
  *listenComm = toOpaque(listener);
  return Status::Ok;
}

// Host RMA passes the net plugin's instance.
Status connectOneSided(void* /*instance*/, void** handles, int ranks, int rank, void* listenComm, void** collComm) {
  if (collComm == nullptr) return refuseNull("connect", "collComm");
  *collComm = nullptr;
  WEFT_TRY(checkObject("connect", "listenComm", listenComm));
  if (handles == nullptr) return refuseNull("connect", "handles");
  if (rank < 0 || rank >= ranks) {
    return base::report(Status::InvalidArgument, "connect: there is no rank {} in a group of {}", rank, ranks);
  }
  std::vector<Handle> copies;
  for (const void* handle : std::span(handles, static_cast<size_t>(ranks))) {
    if (handle == nullptr) return refuseNull("connect", "a handle");
    std::memcpy(copies.emplace_back().data(), handle, sizeof(Handle));
  }
  rma::Group* group = nullptr;
  WEFT_TRY(plugin::Plugin::instance().oneSided().connect(fromOpaque<GroupListener>(listenComm), std::move(copies),
                                                         static_cast<uint32_t>(rank), group));
  *collComm = toOpaque(&group->firstContext());
  return Status::Ok;
}

Status closeOneSidedListener(void* listenComm) {
  if (isOurs(listenComm)) plugin::Plugin::instance().oneSided().close(fromOpaque<GroupListener>(listenComm));
  return Status::Ok;
}

Status closeOneSided(void* collComm) {
  if (!isOurs(collComm)) return Status::Ok;
  plugin::Plugin::instance().oneSided().close(groupOf(collComm));
  plugin::Plugin::instance().awaitDelivery();
  return Status::Ok;
}

Status createBlock(void* collComm, void** block) {
  if (block == nullptr) return refuseNull("createContext", "the context");
  *block = nullptr;
  WEFT_TRY(checkObject("createContext", "collComm", collComm));
  *block = toOpaque(&groupOf(collComm).openContext());
  return Status::Ok;
}

Status destroyBlock(void* block) {
  if (isOurs(block)) plugin::OneSided::close(fromOpaque<rma::Context>(block));
  return Status::Ok;
}

Status regMrSym(void* collComm, void* data, size_t size, int type, uint64_t flags, void** window) {
  return registerWindow("regMrSym", collComm, data, size, type, std::nullopt, flags, window);
}

Status regMrSymDmaBuf(void* collComm, void* data, size_t size, int type, uint64_t offset, int fd, uint64_t flags,
                      void** window) {
  return registerWindow("regMrSymDmaBuf", collComm, data, size, type, dmaBufOf(type, offset, fd), flags, window);
}

Status deregMrSym(void* collComm, void* window) {
  if (window == nullptr) return Status::Ok;
  if (collComm == nullptr) return refuseNull("deregMrSym", "collComm");
  if (!isOurs(collComm)) return Status::Ok;
  rma::Window& registered = *static_cast<rma::Window*>(window);
  if (registered.group != &groupOf(collComm)) {
    return base::report(Status::InvalidArgument, "deregMrSym: the window is of another communicator");
  }
  plugin::OneSided::deregister(groupOf(collComm), registered);
  return Status::Ok;
}

Status iput(void* block, int /*context*/, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
            void* target, uint32_t rank, void** request) {
  return startOperation("iput", block, request, [&](rma::Context& in, Request*& started) {
    return in.group.put(in, rank, placeIn(source, sourceOffset), placeIn(target, targetOffset), size, {}, started);
  });
}

Status iputSignal(void* block, int /*context*/, uint64_t sourceOffset, void* source, size_t size, uint64_t targetOffset,
                  void* target, uint32_t rank, uint64_t signalOffset, void* signal, uint64_t value, uint32_t operation,
                  void** request) {
  return startOperation("iputSignal", block, request, [&](rma::Context& in, Request*& started) {
    if (operation != nccl::kSignalIncrement && operation != nccl::kSignalAdd) {
      return base::report(Status::InvalidArgument, "iputSignal: operation {} is neither increment ({}) nor add ({})",
                          operation, nccl::kSignalIncrement, nccl::kSignalAdd);
    }
    return in.group.put(in, rank, placeIn(source, sourceOffset), placeIn(target, targetOffset), size,
                        rma::Signal{placeIn(signal, signalOffset), operation == nccl::kSignalAdd ? value : 1}, started);
  });
}

Status iget(void* block, int /*context*/, uint64_t remoteOffset, void* remote, size_t size, uint64_t localOffset,
            void* local, uint32_t rank, void** request) {
  return startOperation("iget", block, request, [&](rma::Context& in, Request*& started) {
    return in.group.get(in, rank, placeIn(remote, remoteOffset), placeIn(local, localOffset), size, started);
  });
}

Status iflushGets(void* block, int /*context*/, void* /*window*/, uint32_t /*rank*/, void** request) {
  return startOperation("iflush", block, request, [](rma::Context& in, Request*& started) {
    in.group.flush(in, started);
    return Status::Ok;
  });
}

Status testOneSided(void* /*collComm*/, void* request, int* done) { return test(request, done, nullptr); }

Status progressOneSided(void* block) {
  WEFT_TRY(checkObject("progress", "the context", block));
  groupOf(block).progress();
  return Status::Ok;
}

Status queryLastError(void* block, bool* hasError) {
  if (hasError == nullptr) return refuseNull("queryLastError", "hasError");
  *hasError = false;
  WEFT_TRY(checkObject("queryLastError", "the context", block));
  *hasError = groupOf(block).hasFailed();
  return Status::Ok;
}

}  // namespace weft::abi
