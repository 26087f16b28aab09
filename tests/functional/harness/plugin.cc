#include "functional/harness/plugin.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <mutex>

#include "functional/harness/calling.h"
#include "functional/harness/options.h"
#include "nccl/net.h"

namespace weft::functional {
namespace {

struct LogLine {
  nccl::LogLevel level;
  std::string words;
};

// Never destroyed, as the plugin may log while the process exits.
struct CapturedLog {
  std::mutex mutex;
  std::vector<LogLine> lines;
}& capturedLog = *new CapturedLog;

std::string pluginPath = ".libs/libnccl-net-weft.so";

void logger(nccl::LogLevel level, unsigned long subsystems, const char* /*file*/, int /*line*/, const char* format,
            ...) {
  std::array<char, 1024> line{};  // as long as NCCL's
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  trace(text(level == nccl::LogLevel::Warn ? "WARN " : "INFO ", line.data()));
  if ((subsystems & nccl::kLogInit) == 0) return;  // hidden by NCCL's default mask
  const std::lock_guard lock(capturedLog.mutex);
  capturedLog.lines.push_back({level, line.data()});
}

std::vector<std::string> findLines(size_t first, nccl::LogLevel level, Log::Words words) {
  const std::lock_guard lock(capturedLog.mutex);
  std::vector<std::string> found;
  for (const LogLine& line : std::span(capturedLog.lines).subspan(first)) {
    const auto appears = [&](std::string_view word) { return contains(line.words, word); };
    if (line.level == level && std::all_of(words.begin(), words.end(), appears)) found.push_back(line.words);
  }
  return found;
}

void* const optionalCompletion = reinterpret_cast<void*>(1);

template <class Table>
class VersionedNet final : public Net {
  static constexpr int kVersion = Table::kVersion;
  using MessageSize = std::conditional_t<(kVersion >= 9), size_t, int>;
  using RegionSize = std::conditional_t<(kVersion >= 8), size_t, int>;

 public:
  explicit VersionedNet(void* library)
      : library_(library),
        table_(static_cast<const Table*>(dlsym(library, text("ncclNetPlugin_v", kVersion).c_str()))) {
    CHECK(table_ != nullptr);
  }

  ~VersionedNet() override {
    if constexpr (kVersion >= kFirstAbiWithFinalize) {
      if (initCalled_) CHECK_OK(table_->finalize(context_));
    }
    CHECK_EQ(dlclose(library_), 0);
  }

  [[nodiscard]] std::string name() const override { return table_->name; }

  Result init() override {
    initCalled_ = true;
    if constexpr (kVersion >= 11) {
      return table_->init(&context_, /*commId=*/1, &config_, logger, nullptr);
    } else if constexpr (kVersion == 10) {
      return table_->init(logger, nullptr);
    } else {
      return table_->init(logger);
    }
  }

  Result devices(int& count) override {
    count = kGarbage;
    return table_->devices(&count);
  }

  Result properties(int device, Properties& properties) override {
    Output<typename Table::Properties> output;
    if (const Result result = table_->getProperties(device, &output.value); result != Result::Success) return result;
    checkProperties(device, output.value);
    properties = {output.value.name,     output.value.speed, output.value.ptrSupport,
                  output.value.maxRecvs, output.value.guid,  output.value.latency};
    return Result::Success;
  }

  Result listen(int device, Handle& handle, void*& listener) override {
    Output<Handle> output;
    const Result result = storing(listener, [&](void** stored) {
      if constexpr (kVersion >= 11) {
        return table_->listen(context_, device, &output.value, stored);
      } else {
        return table_->listen(device, &output.value, stored);
      }
    });
    handle = output.value;
    return result;
  }

  Result connect(int device, Handle& handle, void*& comm) override {
    nccl::DeviceHandle* offload = nullptr;
    nccl::DeviceHandle** asked = kVersion % 2 == 0 ? &offload : nullptr;  // NCCL does both
    const Result result = storing(comm, [&](void** stored) {
      if constexpr (kVersion >= 11) {
        return table_->connect(context_, device, &handle, stored, asked);
      } else if constexpr (kVersion == 10) {
        return table_->connect(device, &config_, &handle, stored, asked);
      } else if constexpr (kVersion >= 7) {
        return table_->connect(device, &handle, stored, asked);
      } else {
        return table_->connect(device, &handle, stored);
      }
    });
    CHECK(asked == nullptr || *asked == nullptr);
    return result;
  }

  Result accept(void* listener, void*& comm) override {
    nccl::DeviceHandle* offload = nullptr;
    nccl::DeviceHandle** asked = kVersion % 2 == 0 ? &offload : nullptr;
    const Result result = storing(comm, [&](void** stored) {
      if constexpr (kVersion >= 7) {
        return table_->accept(listener, stored, asked);
      } else {
        return table_->accept(listener, stored);
      }
    });
    CHECK(asked == nullptr || *asked == nullptr);
    return result;
  }

  Result closeListen(void* listener) override { return table_->closeListen(listener); }
  Result closeSend(void* comm) override { return table_->closeSend(comm); }
  Result closeRecv(void* comm) override { return table_->closeRecv(comm); }

  Result regMr(void* comm, void* data, size_t bytes, int type, void*& registration) override {
    return storing(registration, [&](void** stored) {
      return table_->regMr(comm, data, static_cast<RegionSize>(bytes), type, stored);
    });
  }

  Result regMrDmaBuf(void* comm, void* data, size_t bytes, uint64_t offset, int descriptor,
                     void*& registration) override {
    return storing(registration, [&](void** stored) {
      return table_->regMrDmaBuf(comm, data, bytes, nccl::kPtrCuda, offset, descriptor, stored);
    });
  }

  Result deregMr(void* comm, void* registration) override { return table_->deregMr(comm, registration); }

  Result isend(void* comm, const Slice& slice, void*& request) override {
    const auto bytes = static_cast<MessageSize>(slice.bytes);
    return storing(request, [&](void** stored) {
      if constexpr (kVersion >= 10) {
        return table_->isend(comm, slice.data, bytes, slice.tag, slice.registration, nullptr, stored);
      } else {
        return table_->isend(comm, slice.data, bytes, slice.tag, slice.registration, stored);
      }
    });
  }

  Result irecv(void* comm, std::span<const Slice> group, void*& request) override {
    // On the heap, so that a sanitizer sees a plugin that keeps them or reads too far.
    std::vector<void*> data(group.size());
    std::vector<MessageSize> sizes(group.size());
    std::vector<int> tags(group.size());
    std::vector<void*> registrations(group.size());
    for (size_t i = 0; i < group.size(); ++i) {
      data[i] = group[i].data;
      sizes[i] = static_cast<MessageSize>(group[i].bytes);
      tags[i] = group[i].tag;
      registrations[i] = group[i].registration;
    }
    const auto count = static_cast<int>(group.size());
    const auto post = [&](void** stored) {
      if constexpr (kVersion >= 10) {
        std::array<void*, kMaxGroup + 1> events{};
        return table_->irecv(comm, count, data.data(), sizes.data(), tags.data(), registrations.data(), events.data(),
                             stored);
      } else {
        return table_->irecv(comm, count, data.data(), sizes.data(), tags.data(), registrations.data(), stored);
      }
    };
    return storing(request, post,
                   kVersion >= kFirstAbiWithMark && count == 1 && group[0].polled ? optionalCompletion : stalePointer);
  }

  Result iflush(void* comm, const Slice& slice, void*& request) override {
    void* data = slice.data;
    void* registration = slice.registration;
    auto bytes = static_cast<int>(slice.bytes);
    return storing(request,
                   [&](void** stored) { return table_->iflush(comm, 1, &data, &bytes, &registration, stored); });
  }

  Result test(void* request, bool& done, std::span<int> sizes) override {
    int flag = kGarbage;
    Output<std::array<int, kMaxGroup + 1>> output;
    const Result result = table_->test(request, &flag, sizes.empty() ? nullptr : output.value.data());
    CHECK(flag == 0 || flag == 1);
    CHECK_EQ(output.value.at(sizes.size()), kGarbage);
    done = flag == 1;
    std::copy_n(output.value.begin(), sizes.size(), sizes.begin());
    return result;
  }

 private:
  static void checkProperties(int device, const typename Table::Properties& properties) {
    CHECK(properties.name != stalePointer && properties.pciPath != stalePointer);
    CHECK(properties.guid != reinterpret_cast<uintptr_t>(stalePointer));
    CHECK(properties.port >= 0 && properties.latency >= 0 && properties.maxComms >= 2000);
    if constexpr (kVersion >= 7) {
      CHECK(properties.netDeviceType == nccl::DeviceType::Host && properties.netDeviceVersion == 0);
    }
    if constexpr (kVersion >= 8) CHECK_EQ(properties.regIsGlobal, 1);
    if constexpr (kVersion >= 9) {
      CHECK(properties.forceFlush == 0 || properties.forceFlush == 1);
      CHECK(properties.vProps.ndevs == 1 && properties.vProps.devs[0] == device);
      CHECK(properties.maxP2pBytes >= size_t{1} << 30 && properties.maxP2pBytes <= size_t{1} << 40);
      CHECK(properties.maxCollBytes >= 1 && properties.maxCollBytes <= size_t{1} << 40);
    }
    if constexpr (kVersion >= 11) CHECK(properties.maxMultiRequestSize >= 1);
    if constexpr (kVersion >= 12) CHECK(properties.railId >= -1 && properties.planeId >= -1);
  }

  void* library_;
  const Table* table_;
  void* context_ = nullptr;
  nccl::Config config_{.trafficClass = -1};
  bool initCalled_ = false;
};

template <class Table, class... Later>
std::unique_ptr<Net> bindTable(int abi, void* library) {
  if (abi == Table::kVersion) return std::unique_ptr<Net>(new VersionedNet<Table>(library));
  if constexpr (sizeof...(Later) > 0) return bindTable<Later...>(abi, library);
  fail(text("there is no ABI version ", abi));
}

}  // namespace

void setPluginPath(std::string path) { pluginPath = std::move(path); }

void* openPlugin() {
  void* library = dlopen(pluginPath.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(dlerror());
  return library;
}

nccl::Logger pluginLogger() { return logger; }

std::unique_ptr<Net> loadNet(int abi) {
  using namespace nccl;
  return bindTable<NetV6, NetV7, NetV8, NetV9, NetV10, NetV11, NetV12>(abi, openPlugin());
}

std::unique_ptr<Net> startNet(int abi) {
  std::unique_ptr<Net> net = loadNet(abi);
  CHECK_OK(net->init());
  return net;
}

Log::Log() {
  const std::lock_guard lock(capturedLog.mutex);
  first_ = capturedLog.lines.size();
}

std::vector<std::string> Log::warnings(Words words) const {
  std::vector<std::string> lines = findLines(first_, nccl::LogLevel::Warn, words);
  if (onSoftRoce()) {
    std::erase_if(lines, [](auto& line) { return contains(line, "until it") || contains(line, "traffic goes on"); });
  }
  // WEFT_PROTOCOL=rdma is meant to get this one there, and tests/efa/run checks that it does.
  if (variable("EFA_EMULATOR_MODEL") == "p4d") {
    std::erase_if(lines, [](auto& line) { return contains(line, "has no RDMA writes"); });
  }
  // And so is libfabric 1.22 on this NIC.
  if (variable("EFA_EMULATOR_MODEL") == "p3dn") {
    std::erase_if(lines, [](auto& line) { return contains(line, "without RDMA on the NIC"); });
  }
  return lines;
}

std::vector<std::string> Log::infos(Words words) const { return findLines(first_, nccl::LogLevel::Info, words); }

void Log::checkOnlyWarning(Words words, Place place) const {
  const std::vector<std::string> lines = warnings();
  checkEqual(lines.size(), 1, "the number of warnings", place);
  for (const std::string_view word : words) {
    if (!contains(lines.front(), word)) fail(text("the warning does not mention '", word, "'"), place);
  }
}

void Log::checkNoWarning(Place place) const { checkEqual(warnings().size(), 0, "the number of warnings", place); }

}  // namespace weft::functional
