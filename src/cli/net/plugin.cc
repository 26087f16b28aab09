#include "cli/net/plugin.h"

#include <dlfcn.h>

#include <tuple>

#include "base/environment.h"
#include "base/try.h"
#include "cli/console.h"
#include "nccl/net.h"

namespace weft::cli {
namespace {

constexpr int kTag = 0;
constexpr uint64_t kCommId = 0;

// Calls a plugin's function. An argument may be a tuple, which stands for its elements: see argumentIf.
template <class Function, class... Arguments>
Result<void> call(const char* name, Function function, Arguments... arguments) {
  return checkCall(name, std::apply(function, std::tuple_cat(std::tuple(arguments)...)));
}

// An argument of call() that only some versions of the ABI take.
template <bool Taken, class T>
auto argumentIf(T argument) {
  if constexpr (Taken) {
    return std::tuple(argument);
  } else {
    return std::tuple();
  }
}

template <class Table>
class VersionedPlugin final : public NetPlugin {
  static constexpr int kVersion = Table::kVersion;
  using MessageSize = std::conditional_t<kVersion >= 9, size_t, int>;

  // An argument that the ABI takes from that version on.
  template <int Version>
  static auto since(auto argument) {
    return argumentIf<kVersion >= Version>(argument);
  }

 public:
  VersionedPlugin(const std::string& path, const Table& table)
      : NetPlugin({path, table.name == nullptr ? "unnamed" : table.name, kVersion}), table_(table) {}

  ~VersionedPlugin() override {
    if constexpr (kVersion >= 11) {
      if (initialised_) table_.finalize(context_);
    }
  }

  Result<void> init(nccl::Logger logger) {
    WEFT_TRY(call("init", table_.init, since<11>(&context_), since<11>(kCommId), since<11>(&config_), logger,
                  since<10>(nullptr)));
    initialised_ = true;
    return {};
  }

  Result<DeviceInfo> device(int index) override {
    int count = 0;
    WEFT_TRY(call("devices", table_.devices, &count));
    if (index >= count) {
      return fail(Status::InvalidArgument, "there is no device {}; it has {}, counted from 0", index, count);
    }
    typename Table::Properties properties{};
    WEFT_TRY(call("getProperties", table_.getProperties, index, &properties));
    const std::string pciPath = properties.pciPath == nullptr ? "" : properties.pciPath;
    return DeviceInfo{index, properties.name == nullptr ? "unnamed" : properties.name, properties.speed,
                      properties.ptrSupport, pciPath.substr(pciPath.rfind('/') + 1)};
  }

  Result<PluginObject> listen(int device, ListenHandle& handle) override {
    void* listener = nullptr;
    WEFT_TRY(call("listen", table_.listen, since<11>(context_), device, handle.data(), &listener));
    return PluginObject(listener, table_.closeListen);
  }

  Result<PluginObject> connect(int device, ListenHandle& handle) override {
    void* comm = nullptr;
    WEFT_TRY(call("connect", table_.connect, since<11>(context_), device, argumentIf<kVersion == 10>(&config_),
                  handle.data(), &comm, since<7>(&deviceHandle_)));
    return PluginObject(comm, table_.closeSend);
  }

  Result<PluginObject> accept(void* listener) override {
    void* comm = nullptr;
    WEFT_TRY(call("accept", table_.accept, listener, &comm, since<7>(&deviceHandle_)));
    return PluginObject(comm, table_.closeRecv);
  }

  Result<PluginObject> registerMemory(void* comm, const Region& region) override {
    using Size = std::conditional_t<kVersion >= 8, size_t, int>;
    if (!std::in_range<Size>(region.bytes.size())) {
      return fail(Status::InvalidArgument, "ABI v{} cannot register {} bytes at once", kVersion, region.bytes.size());
    }
    return registerRegion<Size>(table_, comm, region);
  }

  Result<void*> isend(void* comm, Bytes message, void* registration) override {
    void* request = nullptr;
    const auto size = static_cast<MessageSize>(message.size());
    WEFT_TRY(call("isend", table_.isend, comm, message.data(), size, kTag, registration, since<10>(nullptr), &request));
    return request;
  }

  Result<void*> irecv(void* comm, Bytes buffer, void* registration) override {
    void* request = nullptr;
    void* data = buffer.data();
    auto size = static_cast<MessageSize>(buffer.size());
    int tag = kTag;
    void* profile = nullptr;
    WEFT_TRY(call("irecv", table_.irecv, comm, 1, &data, &size, &tag, &registration, since<10>(&profile), &request));
    return request;
  }

  Result<void*> iflush(void* comm, Bytes received, void* registration) override {
    void* request = nullptr;
    void* data = received.data();
    auto size = static_cast<int>(received.size());
    WEFT_TRY(call("iflush", table_.iflush, comm, 1, &data, &size, &registration, &request));
    return request;
  }

  Result<std::optional<size_t>> test(void* request) override {
    int done = 0;
    int size = 0;
    WEFT_TRY(call("test", table_.test, request, &done, &size));
    return done != 0 ? std::optional(static_cast<size_t>(size)) : std::nullopt;
  }

 private:
  const Table& table_;
  bool initialised_ = false;
  void* context_ = nullptr;
  nccl::Config config_{.trafficClass = -1};
  nccl::DeviceHandle* deviceHandle_ = nullptr;  // only a GPU kernel has use for it
};

template <class Table, class... Fallbacks>
Result<std::unique_ptr<NetPlugin>> startFirstOf(void* library, const std::string& path, nccl::Logger logger) {
  if (const void* table = dlsym(library, base::format("ncclNetPlugin_v{}", Table::kVersion).c_str())) {
    auto plugin = std::make_unique<VersionedPlugin<Table>>(path, *static_cast<const Table*>(table));
    WEFT_TRY(withContext(path + " did not start", plugin->init(logger)));
    return std::unique_ptr<NetPlugin>(std::move(plugin));
  }
  if constexpr (sizeof...(Fallbacks) > 0) {
    return startFirstOf<Fallbacks...>(library, path, logger);
  } else {
    return fail(Status::InvalidArgument, "{} is not an NCCL net plugin: it exports no ncclNetPlugin_v6 to _v12", path);
  }
}

}  // namespace

Result<void> checkCall(const char* name, nccl::Result code) {
  if (code == nccl::Result::Success) return {};
  constexpr std::array kNames{"ncclSuccess",         "ncclUnhandledCudaError", "ncclSystemError", "ncclInternalError",
                              "ncclInvalidArgument", "ncclInvalidUsage",       "ncclRemoteError", "ncclInProgress"};
  const auto index = static_cast<size_t>(code);
  return fail(code == nccl::Result::RemoteError ? Status::RemoteError : Status::SystemError, "{} returned {}", name,
              index < kNames.size() ? kNames[index] : base::format("error {}", static_cast<int>(code)));
}

Result<std::unique_ptr<NetPlugin>> NetPlugin::load(const std::string& path, nccl::Logger logger) {
  // The logger decides what is shown, so Weft must not print its warnings itself.
  base::setVariable("NCCL_DEBUG", "WARN");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(Status::InvalidArgument, "cannot load the plugin: {}", dlerror());
  return startFirstOf<nccl::NetV8, nccl::NetV12, nccl::NetV11, nccl::NetV10, nccl::NetV9, nccl::NetV7, nccl::NetV6>(
      library, path, logger);
}

}  // namespace weft::cli
