// Any NCCL net plugin, reached as NCCL reaches it: through an exported table, of whichever version.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "nccl/types.h"
#include "weft/interface.h"
#include "weft/status.h"

namespace weft::cli {

using Bytes = std::span<std::byte>;
using ListenHandle = std::array<char, nccl::kHandleBytes>;
// A listener, comm or registration, which its plugin closes when this is destroyed.
using PluginObject = std::unique_ptr<void, std::function<void(void*)>>;

// Turns the code that a plugin's function returned into an error that names both.
Result<void> checkCall(const char* name, nccl::Result code);

struct PluginInfo {
  std::string path;
  std::string name;
  int abiVersion = 0;
};

struct DeviceInfo {
  int index = 0;
  std::string name;
  int speedMbps = 0;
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

  virtual Result<PluginObject> registerMemory(void* comm, Bytes memory) = 0;

  // These two return a request, or null if the call must be repeated later.
  virtual Result<void*> isend(void* comm, Bytes message, void* registration) = 0;
  virtual Result<void*> irecv(void* comm, Bytes buffer, void* registration) = 0;
  // The bytes moved, once the request is done.
  virtual Result<std::optional<size_t>> test(void* request) = 0;

 private:
  PluginInfo info_;
};

}  // namespace weft::cli
