#include "cli/net/plugin.h"

#include <dlfcn.h>

#include "base/environment.h"
#include "base/try.h"
#include "cli/net/nccl_result.h"
#include "nccl/net.h"

namespace weft::cli {
namespace {

constexpr int kTag = 0;

template <class Table>
class VersionedPlugin final : public NetPlugin {
 public:
  VersionedPlugin(const std::string& path, const Table& table)
      : NetPlugin({path, table.name == nullptr ? "unnamed" : table.name, kVersion}), table_(table) {}

  ~VersionedPlugin() override {
    if constexpr (kVersion >= 11) {
      if (initialised_) table_.finalize(context_);
    }
  }

  Result<void> init(nccl::Logger logger) {
    if constexpr (kVersion >= 11) {
      WEFT_TRY(checkCall("init", table_.init(&context_, 0, &config_, logger, nullptr)));
    } else if constexpr (kVersion == 10) {
      WEFT_TRY(checkCall("init", table_.init(logger, nullptr)));
    } else {
      WEFT_TRY(checkCall("init", table_.init(logger)));
    }
    initialised_ = true;
    return {};
  }

  Result<DeviceInfo> device(int index) override {
    int count = 0;
    WEFT_TRY(checkCall("devices", table_.devices(&count)));
    if (index >= count) {
      return fail(Status::InvalidArgument, "there is no device {}; it has {}, counted from 0", index, count);
    }
    typename Table::Properties properties{};
    WEFT_TRY(checkCall("getProperties", table_.getProperties(index, &properties)));
    return DeviceInfo{index, properties.name == nullptr ? "unnamed" : properties.name, properties.speed};
  }

  Result<PluginObject> listen(int device, ListenHandle& handle) override {
    void* listener = nullptr;
    if constexpr (kVersion >= 11) {
      WEFT_TRY(checkCall("listen", table_.listen(context_, device, handle.data(), &listener)));
    } else {
      WEFT_TRY(checkCall("listen", table_.listen(device, handle.data(), &listener)));
    }
    return PluginObject(listener, table_.closeListen);
  }

  Result<PluginObject> connect(int device, ListenHandle& handle) override {
    void* comm = nullptr;
    if constexpr (kVersion >= 11) {
      WEFT_TRY(checkCall("connect", table_.connect(context_, device, handle.data(), &comm, &deviceHandle_)));
    } else if constexpr (kVersion == 10) {
      WEFT_TRY(checkCall("connect", table_.connect(device, &config_, handle.data(), &comm, &deviceHandle_)));
    } else if constexpr (kVersion >= 7) {
      WEFT_TRY(checkCall("connect", table_.connect(device, handle.data(), &comm, &deviceHandle_)));
    } else {
      WEFT_TRY(checkCall("connect", table_.connect(device, handle.data(), &comm)));
    }
    return PluginObject(comm, table_.closeSend);
  }

  Result<PluginObject> accept(void* listener) override {
    void* comm = nullptr;
    if constexpr (kVersion >= 7) {
      WEFT_TRY(checkCall("accept", table_.accept(listener, &comm, &deviceHandle_)));
    } else {
      WEFT_TRY(checkCall("accept", table_.accept(listener, &comm)));
    }
    return PluginObject(comm, table_.closeRecv);
  }

  Result<PluginObject> registerMemory(void* comm, Bytes memory) override {
    using Size = std::conditional_t<kVersion >= 8, size_t, int>;
    if (!std::in_range<Size>(memory.size())) {
      return fail(Status::InvalidArgument, "ABI v{} cannot register {} bytes at once", kVersion, memory.size());
    }
    void* registration = nullptr;
    const auto size = static_cast<Size>(memory.size());
    WEFT_TRY(checkCall("regMr", table_.regMr(comm, memory.data(), size, nccl::kPtrHost, &registration)));
    return PluginObject(registration, [deregMr = table_.deregMr, comm](void* ended) { deregMr(comm, ended); });
  }

  Result<void*> isend(void* comm, Bytes message, void* registration) override {
    void* request = nullptr;
    const auto size = static_cast<MessageSize>(message.size());
    if constexpr (kVersion >= 10) {
      WEFT_TRY(checkCall("isend", table_.isend(comm, message.data(), size, kTag, registration, nullptr, &request)));
    } else {
      WEFT_TRY(checkCall("isend", table_.isend(comm, message.data(), size, kTag, registration, &request)));
    }
    return request;
  }

  Result<void*> irecv(void* comm, Bytes buffer, void* registration) override {
    void* request = nullptr;
    void* data = buffer.data();
    auto size = static_cast<MessageSize>(buffer.size());
    int tag = kTag;
    if constexpr (kVersion >= 10) {
      void* profile = nullptr;
      WEFT_TRY(checkCall("irecv", table_.irecv(comm, 1, &data, &size, &tag, &registration, &profile, &request)));
    } else {
      WEFT_TRY(checkCall("irecv", table_.irecv(comm, 1, &data, &size, &tag, &registration, &request)));
    }
    return request;
  }

  Result<std::optional<size_t>> test(void* request) override {
    int done = 0;
    int size = 0;
    WEFT_TRY(checkCall("test", table_.test(request, &done, &size)));
    return done != 0 ? std::optional(static_cast<size_t>(size)) : std::nullopt;
  }

 private:
  static constexpr int kVersion = Table::kVersion;
  using MessageSize = std::conditional_t<kVersion >= 9, size_t, int>;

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
    if (const auto started = plugin->init(logger); !started) {
      return fail(started.error().status, "{} did not start: {}", path, started.error().message);
    }
    return std::unique_ptr<NetPlugin>(std::move(plugin));
  }
  if constexpr (sizeof...(Fallbacks) > 0) {
    return startFirstOf<Fallbacks...>(library, path, logger);
  } else {
    return fail(Status::InvalidArgument, "{} is not an NCCL net plugin: it exports no ncclNetPlugin_v6 to _v12", path);
  }
}

}  // namespace

Result<std::unique_ptr<NetPlugin>> NetPlugin::load(const std::string& path, nccl::Logger logger) {
  // The logger decides what is shown, so Weft must not print its warnings itself.
  base::setVariable("NCCL_DEBUG", "WARN");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(Status::InvalidArgument, "cannot load the plugin: {}", dlerror());
  return startFirstOf<nccl::NetV8, nccl::NetV12, nccl::NetV11, nccl::NetV10, nccl::NetV9, nccl::NetV7, nccl::NetV6>(
      library, path, logger);
}

}  // namespace weft::cli
