// One of the tables for one-sided operations, whatever its version, called as by `Net`.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "functional/harness/plugin.h"

namespace weft::functional {

// ncclGinPlugin_v11, ncclGinPlugin_v13 and ncclRmaPlugin_v14.
inline constexpr std::array kOneSidedAbis = {11, 13, 14};
inline constexpr int kFirstAbiWithGets = 13;

struct WindowOffset {
  void* window = nullptr;
  uint64_t offset = 0;
};

struct Signal {
  WindowOffset word;
  uint32_t operation = 0;  // none makes it a plain put
  uint64_t value = 0;
  bool isStrong = true;
};

// A put or a get.
struct Move {
  int rank = 0;
  WindowOffset from{};
  WindowOffset to{};
  size_t bytes = 0;
  Signal signal{};
  int context = 0;
};

struct WindowMemory {
  void* data = nullptr;
  size_t bytes = 0;
  int type = nccl::kPtrHost;
  uint64_t flags = 0;
  int dmaBuf = -1;
  uint64_t dmaBufOffset = 0;
};

class OneSidedTable {
 public:
  OneSidedTable() = default;
  OneSidedTable(const OneSidedTable&) = delete;
  OneSidedTable& operator=(const OneSidedTable&) = delete;
  virtual ~OneSidedTable() = default;

  virtual Result init(void*& instance, nccl::Logger logger) = 0;
  virtual Result finalize(void* instance) = 0;
  // NCCL merges the two views of a device.
  virtual void checkDevicesAreThoseOf(Net& net) = 0;

  virtual Result listen(void* instance, Handle& handle, void*& listener) = 0;
  virtual Result connect(std::span<Handle> handles, int rank, void* listener, void*& comm) = 0;
  virtual Result closeListen(void* listener) = 0;
  virtual Result closeColl(void* comm) = 0;
  // NCCL makes no block on v11, and passes the comm in its place.
  virtual Result createContext(void* comm, int contexts, void*& block) = 0;
  virtual Result destroyContext(void* block) = 0;
  virtual Result regMrSym(void* comm, const WindowMemory& memory, void*& window) = 0;
  virtual Result deregMrSym(void* comm, void* window) = 0;

  virtual Result put(void* block, const Move& move, void*& request) = 0;
  virtual Result get(void* block, const Move& move, void*& request) = 0;
  virtual Result flush(void* block, int rank, void*& request) = 0;
  virtual Result test(void* comm, void* request, bool& done) = 0;
  virtual Result progress(void* block) = 0;
  virtual bool hasError(void* block) = 0;
};

std::unique_ptr<OneSidedTable> loadOneSided(int abi);

}  // namespace weft::functional
