#include "functional/one_sided/table.h"

#include <dlfcn.h>

#include <bit>
#include <vector>

#include "functional/harness/calling.h"
#include "nccl/rma.h"

namespace weft::functional {
namespace {

template <class Table>
class VersionedOneSided final : public OneSidedTable {
  static constexpr int kVersion = Table::kVersion;

 public:
  explicit VersionedOneSided(const char* symbol) : table_(static_cast<const Table*>(dlsym(library_, symbol))) {
    CHECK(table_ != nullptr);
  }
  ~VersionedOneSided() override { CHECK_EQ(dlclose(library_), 0); }

  Result init(void*& instance, nccl::Logger logger) override {
    return storing(instance, [&](void** stored) { return table_->init(stored, /*commId=*/1, logger); });
  }
  Result finalize(void* instance) override { return table_->finalize(instance); }

  void checkDevicesAreThoseOf(Net& net) override {
    CHECK_EQ(std::string(table_->name), net.name());
    int count = kGarbage;
    int netCount = 0;
    CHECK_OK(table_->devices(&count));
    CHECK_OK(net.devices(netCount));
    CHECK(count > 0 && count == netCount);
    for (int device = 0; device < count; ++device) {
      Output<typename Table::Properties> output;
      Properties ofNet;
      CHECK_OK(table_->getProperties(device, &output.value));
      CHECK_OK(net.properties(device, ofNet));
      const auto& ours = output.value;
      CHECK_EQ(static_cast<int>(ours.netDeviceType), 2);
      CHECK(ours.name == ofNet.name && ours.guid == ofNet.guid && ours.speed == ofNet.speed);
      CHECK(ours.ptrSupport == ofNet.ptrSupport && ours.vProps.ndevs == 1);
      CHECK(std::has_single_bit(static_cast<unsigned>(ours.maxRecvs)));  // NCCL masks with it
    }
  }

  Result listen(void* instance, Handle& handle, void*& listener) override {
    Output<Handle> output;
    const Result result =
        storing(listener, [&](void** stored) { return table_->listen(instance, 0, &output.value, stored); });
    handle = output.value;
    return result;
  }

  // Host RMA passes the instance of the net plugin, which may be another.
  Result connect(std::span<Handle> handles, int rank, void* listener, void*& comm) override {
    std::vector<void*> pointers;
    for (Handle& handle : handles) pointers.push_back(&handle);
    return storing(comm, [&](void** stored) {
      return table_->connect(stalePointer, pointers.data(), static_cast<int>(handles.size()), rank, listener, stored);
    });
  }

  Result closeListen(void* listener) override { return table_->closeListen(listener); }
  Result closeColl(void* comm) override { return table_->closeColl(comm); }

  Result createContext(void* comm, int contexts, void*& block) override {
    return storing(block, [&](void** stored) {
      if constexpr (kVersion == 11) {
        *stored = comm;
        return Result::Success;
      } else if constexpr (kVersion == 13) {
        nccl::GinConfigV13 config{
            .signals = 8, .counters = 8, .contexts = contexts, .queueDepth = 0, .trafficClass = -1};
        nccl::DeviceHandle* handle = nullptr;
        return table_->createContext(comm, &config, stored, contexts % 2 == 0 ? &handle : nullptr);  // NCCL does both
      } else {
        nccl::RmaConfigV14 config{.contexts = contexts, .trafficClass = -1, .rankStride = 1};
        return table_->createContext(comm, &config, stored);
      }
    });
  }

  Result destroyContext(void* block) override {
    return kVersion == 11 ? Result::Success : table_->destroyContext(block);
  }

  Result regMrSym(void* comm, const WindowMemory& memory, void*& window) override {
    const auto call = [&](auto... outputs) {
      if (memory.dmaBuf < 0)
        return table_->regMrSym(comm, memory.data, memory.bytes, memory.type, memory.flags, outputs...);
      return table_->regMrSymDmaBuf(comm, memory.data, memory.bytes, memory.type, memory.dmaBufOffset, memory.dmaBuf,
                                    memory.flags, outputs...);
    };
    return storing(window, [&](void** stored) {
      if constexpr (kVersion == 14) {
        return call(stored);
      } else {
        void* forKernels = stalePointer;
        const Result result = call(stored, &forKernels);
        CHECK(forKernels == *stored);
        return result;
      }
    });
  }

  Result deregMrSym(void* comm, void* window) override { return table_->deregMrSym(comm, window); }

  Result put(void* block, const Move& move, void*& request) override {
    const Signal& signal = move.signal;
    if (signal.operation == 0) return start(table_->iput, block, move, request);
    if constexpr (kVersion == 14) {
      return start(table_->iputSignal, block, move, request, signal.word.offset, signal.word.window, signal.value,
                   signal.operation, signal.isStrong);
    } else {
      return start(table_->iputSignal, block, move, request, signal.word.offset, signal.word.window, signal.value,
                   signal.operation);
    }
  }

  Result get(void* block, const Move& move, void*& request) override {
    if constexpr (kVersion >= kFirstAbiWithGets) return start(table_->iget, block, move, request);
    fail("this version has no gets");
  }

  Result flush(void* block, int rank, void*& request) override {
    if constexpr (kVersion >= kFirstAbiWithGets) {
      return storing(request, [&](void** stored) {
        return table_->iflush(block, 0, nullptr, static_cast<uint32_t>(rank), stored);
      });
    }
    fail("this version has no flush");
  }

  Result test(void* comm, void* request, bool& done) override {
    int flag = kGarbage;
    const Result result = table_->test(comm, request, &flag);
    CHECK(flag == 0 || flag == 1);
    done = flag == 1;
    return result;
  }

  Result progress(void* block) override { return table_->progress(block); }

  bool hasError(void* block) override {
    bool first = false;
    bool second = true;
    CHECK_OK(table_->queryLastError(block, &first));
    CHECK_OK(table_->queryLastError(block, &second));
    CHECK(second || !first);  // an error stays
    return second;
  }

 private:
  // There is no "try again", so success always brings a request.
  template <class Entry, class... More>
  static Result start(Entry entry, void* block, const Move& move, void*& request, More... more) {
    const Result result = storing(request, [&](void** stored) {
      const auto call = [&](auto... context) {
        return entry(block, context..., move.from.offset, move.from.window, move.bytes, move.to.offset, move.to.window,
                     static_cast<uint32_t>(move.rank), more..., stored);
      };
      if constexpr (kVersion == 11) {
        return call();
      } else {
        return call(move.context);
      }
    });
    CHECK_EQ(request != nullptr, result == Result::Success);
    return result;
  }

  void* library_ = openPlugin();
  const Table* table_;
};

}  // namespace

std::unique_ptr<OneSidedTable> loadOneSided(int abi) {
  if (abi == 11) return std::make_unique<VersionedOneSided<nccl::GinV11>>("ncclGinPlugin_v11");
  if (abi == 13) return std::make_unique<VersionedOneSided<nccl::GinV13>>("ncclGinPlugin_v13");
  if (abi == 14) return std::make_unique<VersionedOneSided<nccl::RmaV14>>("ncclRmaPlugin_v14");
  fail(text("there are no one-sided operations of ABI version ", abi));
}

}  // namespace weft::functional
