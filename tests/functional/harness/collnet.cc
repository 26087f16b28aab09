#include "functional/harness/collnet.h"

#include <dlfcn.h>

#include "functional/harness/calling.h"
#include "nccl/collnet.h"

namespace weft::functional {
namespace {

template <class Table>
class VersionedCollNet final : public CollNet {
  static constexpr int kVersion = Table::kVersion;
  using Count = std::conditional_t<(kVersion >= 9), size_t, int>;
  using PartSize = std::conditional_t<(kVersion >= 9), size_t, uint32_t>;
  using RegionSize = std::conditional_t<(kVersion >= 8), size_t, int>;

 public:
  VersionedCollNet() {
    CHECK(table_ != nullptr);
    if constexpr (kVersion >= 11) {
      CHECK_OK(table_->init(&context_, /*commId=*/1, pluginLogger()));
    } else {
      CHECK_OK(table_->init(pluginLogger()));
    }
  }

  ~VersionedCollNet() override {
    net_.reset();
    if constexpr (kVersion >= kFirstAbiWithFinalize) CHECK_OK(table_->finalize(context_));
    CHECK_EQ(dlclose(library_), 0);
  }

  void checkDevicesAreTheNets() override {
    int count = kGarbage;
    int netCount = 0;
    CHECK_OK(table_->devices(&count));
    CHECK_OK(net_->devices(netCount));
    CHECK(count >= 1 && count == netCount);
    for (int device = 0; device < count; ++device) {
      Output<typename Table::Properties> output;
      Properties net;
      CHECK_OK(table_->getProperties(device, &output.value));
      CHECK_OK(net_->properties(device, net));
      CHECK(output.value.name == net.name && output.value.speed == net.speed);
      CHECK_EQ(output.value.ptrSupport, net.ptrSupport);
      if constexpr (kVersion >= 9) {
        const size_t most = output.value.maxCollBytes;
        CHECK(most > 0 && most % 8 == 0 && most < size_t{1} << 31);  // iflush takes an int
      }
    }
  }

  bool supports(int type, int reduction) override {
    int answer = kGarbage;
    CHECK_OK(table_->reduceSupport(type, reduction, &answer));
    CHECK(answer == 0 || answer == 1);
    return answer == 1;
  }

  Result listen(Handle& handle, void*& listener) override {
    return storing(listener, [&](void** stored) {
      if constexpr (kVersion >= 11) {
        return table_->listen(context_, 0, &handle, stored);
      } else {
        return table_->listen(0, &handle, stored);
      }
    });
  }

  Result connect(std::span<void*> handles, int rank, void* listener, void*& comm) override {
    const auto ranks = static_cast<int>(handles.size());
    return storing(comm, [&](void** stored) { return table_->connect(handles.data(), ranks, rank, listener, stored); });
  }

  Result closeListen(void* listener) override { return table_->closeListen(listener); }
  Result closeColl(void* comm) override { return table_->closeColl(comm); }

  Result regMr(void* comm, void* data, size_t bytes, int type, void*& registration) override {
    const auto size = static_cast<RegionSize>(bytes);
    return storing(registration, [&](void** stored) { return table_->regMr(comm, data, size, type, stored); });
  }

  Result deregMr(void* comm, void* registration) override { return table_->deregMr(comm, registration); }

  Result start(void* comm, const CollCall& call, void*& request) override {
    return storing(request, [&](void** stored) {
      if (call.kind != Kind::AllReduce) return startWindowed(comm, call, stored);
      const Slice& input = call.parts.front();
      return table_->iallreduce(comm, input.data, call.own.data, static_cast<Count>(call.count), call.type,
                                call.reduction, input.registration, call.own.registration, stored);
    });
  }

  Result iflush(void* comm, const Slice& slice, void*& request) override {
    const auto bytes = static_cast<int>(slice.bytes);
    return storing(request,
                   [&](void** stored) { return table_->iflush(comm, slice.data, bytes, slice.registration, stored); });
  }

  Result test(void* request, bool& done) override {
    Output<int> flag;
    Output<int> size;
    const Result result = table_->test(request, &flag.value, &size.value);
    CHECK(flag.value == 0 || flag.value == 1);
    done = flag.value == 1;
    return result;
  }

 private:
  Result startWindowed(void* comm, const CollCall& call, void** request) {
    if constexpr (kVersion < kFirstAbiWithWindows) {
      fail("this version has only all-reduce");
    } else {
      // On the heap, so that a sanitizer sees a plugin that keeps them. Their padding is garbage too.
      std::vector<nccl::Part<PartSize>> parts(call.parts.size());
      for (size_t i = 0; i < parts.size(); ++i) {
        std::memset(&parts[i], 0xa5, sizeof parts[i]);
        parts[i].mhandle = call.parts[i].registration;
        parts[i].address = call.parts[i].data;
        parts[i].size = static_cast<PartSize>(call.parts[i].bytes);
      }
      const auto count = static_cast<int>(parts.size());
      if (call.kind == Kind::AllGather) {
        return table_->iallgather(comm, call.own.data, count, parts.data(), call.bytesPerRank, call.windowOffset,
                                  call.windowBytes, call.own.registration, request);
      }
      return table_->ireducescatter(comm, count, parts.data(), call.own.data, call.bytesPerRank, call.windowOffset,
                                    call.windowBytes, call.type, call.reduction, call.own.registration, request);
    }
  }

  std::unique_ptr<Net> net_ = startNet(kVersion);
  void* library_ = openPlugin();
  const Table* table_ = static_cast<const Table*>(dlsym(library_, text("ncclCollNetPlugin_v", kVersion).c_str()));
  void* context_ = nullptr;
};

template <class... Tables>
std::unique_ptr<CollNet> startOneOf(int abi) {
  CollNet* started = nullptr;
  ((started = abi == Tables::kVersion ? new VersionedCollNet<Tables> : started), ...);
  CHECK(started != nullptr);
  return std::unique_ptr<CollNet>(started);
}

}  // namespace

std::unique_ptr<CollNet> startCollNet(int abi) {
  using namespace nccl;
  return startOneOf<CollNetV6, CollNetV7, CollNetV8, CollNetV9, CollNetV10, CollNetV11, CollNetV12>(abi);
}

}  // namespace weft::functional
