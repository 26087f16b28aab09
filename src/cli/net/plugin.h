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
#include "weft/status.h"

namespace weft::cli {

using Bytes = std::span<std::byte>;
using ListenHandle = std::array<char, nccl::kHandleBytes>;
// A listener, comm or registration, which goes back to its plugin on destruction.
using PluginObject = std::unique_ptr<void, std::function<void(void*)>>;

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

class NetPlugin {
 public:
  // Loads and initialises it. Version 8 is preferred, then the newest. The library is never unloaded.
  static Result<std::unique_ptr<NetPlugin>> load(const std::string& path, nccl::Logger logger);

  explicit NetPlugin(PluginInfo info) : info_(std::move(info)) {}
  NetPlugin(const NetPlugin&) = delete;
  NetPlugin& operator=(const NetPlugin&) = delete;
  virtual ~NetPlugin() = default;

  [[nodiscard]] const PluginInfo& info() const { return info_; }
  virtual Result<DeviceInfo> device(int index) = 0;

  virtual Result<PluginObject> listen(int device, ListenHandle& handle) = 0;
  // These two return an empty object until the connection stands.
  virtual Result<PluginObject> connect(int device, ListenHandle& handle) = 0;
  virtual Result<PluginObject> accept(void* listener) = 0;

  virtual Result<PluginObject> registerMemory(void* comm, Bytes memory) = 0;

  // These two return a request, or null to ask for another try.
  virtual Result<void*> isend(void* comm, Bytes message, void* registration) = 0;
  virtual Result<void*> irecv(void* comm, Bytes buffer, void* registration) = 0;
  // The bytes moved, once the request is done.
  virtual Result<std::optional<size_t>> test(void* request) = 0;

 private:
  PluginInfo info_;
};

}  // namespace weft::cli
