// Any NCCL net plugin, reached as NCCL reaches it: through an exported table, of whichever version.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/try.h"
#include "nccl/types.h"
#include "weft/interface.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::cli {

using Bytes = std::span<std::byte>;
using ListenHandle = std::array<char, nccl::kHandleBytes>;
// A listener, comm or registration, which its plugin closes when this is destroyed.
using PluginObject = std::unique_ptr<void, std::function<void(void*)>>;

// Turns the code that a plugin's function returned into an error that names both.
Result<void> checkCall(const char* name, nccl::Result code);

// Memory as a plugin is told of it.
struct Region {
  Bytes bytes{};
  bool onGpu = false;
  std::optional<DmaBuf> dmaBuf{};
};

// Registers it with a comm of a net table or a CollNet table. `Size` is the type in which regMr takes a size.
template <class Size, class Table>
Result<PluginObject> registerRegion(const Table& table, void* comm, const Region& region) {
  void* const data = region.bytes.data();
  const int type = region.onGpu ? nccl::kPtrCuda : nccl::kPtrHost;
  void* registration = nullptr;
  if (!region.dmaBuf) {
    WEFT_TRY(checkCall("regMr", table.regMr(comm, data, static_cast<Size>(region.bytes.size()), type, &registration)));
  } else if (table.regMrDmaBuf == nullptr) {
    return failure(Status::InvalidUsage, "it advertises dma-buf, but has no regMrDmaBuf");
  } else {
    WEFT_TRY(checkCall("regMrDmaBuf", table.regMrDmaBuf(comm, data, region.bytes.size(), type, region.dmaBuf->offset,
                                                        region.dmaBuf->descriptor, &registration)));
  }
  return PluginObject(registration, [deregMr = table.deregMr, comm](void* ended) { deregMr(comm, ended); });
}

struct PluginInfo {
  std::string path;
  std::string name;
  int abiVersion = 0;
};

struct DeviceInfo {
  int index = 0;
  std::string name;
  int speedMbps = 0;
  int pointerSupport = 0;    // NCCL's bits
  std::string pciAddress{};  // empty if it is not on PCI
};

class NetPlugin : public Interface {
 public:
  // Loads and initialises it. Version 8 is preferred, then the newest. The library is never unloaded.
  static Result<std::unique_ptr<NetPlugin>> load(const std::string& path, nccl::Logger logger);

  explicit NetPlugin(PluginInfo info) : info_(std::move(info)) {}

  [[nodiscard]] const PluginInfo& info() const { return info_; }
  virtual Result<DeviceInfo> device(int index) = 0;

  virtual Result<PluginObject> listen(int device, ListenHandle& handle) = 0;
  // These two return an empty object until the connection is made.
  virtual Result<PluginObject> connect(int device, ListenHandle& handle) = 0;
  virtual Result<PluginObject> accept(void* listener) = 0;

  virtual Result<PluginObject> registerMemory(void* comm, const Region& region) = 0;

  // These two return a request, or null if the call must be repeated later.
  virtual Result<void*> isend(void* comm, Bytes message, void* registration) = 0;
  virtual Result<void*> irecv(void* comm, Bytes buffer, void* registration) = 0;
  // Makes received bytes visible to the GPU. Returns a request, or null if there is nothing to wait for.
  virtual Result<void*> iflush(void* comm, Bytes received, void* registration) = 0;
  // The bytes moved, once the request is done.
  virtual Result<std::optional<size_t>> test(void* request) = 0;

 private:
  PluginInfo info_;
};

}  // namespace weft::cli
