// A CollNet table as NCCL calls it, whatever its version.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "functional/harness/plugin.h"

namespace weft::functional {

inline constexpr int kFirstAbiWithWindows = 8;

enum class Kind : uint8_t { AllReduce, AllGather, ReduceScatter };

struct CollCall {
  Kind kind = Kind::AllReduce;
  int type = 0;
  int reduction = 0;
  size_t count = 0;  // of an all-reduce
  size_t bytesPerRank = 0;
  size_t windowOffset = 0;
  size_t windowBytes = 0;
  std::vector<Slice> parts;  // an all-gather's output, and otherwise the input
  Slice own;                 // the other side
};

// Like Net, it hands the plugin outputs full of garbage and checks what is stored.
class CollNet {
 public:
  CollNet() = default;
  CollNet(const CollNet&) = delete;
  CollNet& operator=(const CollNet&) = delete;
  virtual ~CollNet() = default;

  virtual void checkDevicesAreTheNets() = 0;
  virtual bool supports(int type, int reduction) = 0;

  virtual Result listen(Handle& handle, void*& listener) = 0;
  virtual Result connect(std::span<void*> handles, int rank, void* listener, void*& comm) = 0;
  virtual Result closeListen(void* listener) = 0;
  virtual Result closeColl(void* comm) = 0;

  virtual Result regMr(void* comm, void* data, size_t bytes, int type, void*& registration) = 0;
  virtual Result deregMr(void* comm, void* registration) = 0;

  virtual Result start(void* comm, const CollCall& call, void*& request) = 0;
  virtual Result iflush(void* comm, const Slice& slice, void*& request) = 0;
  virtual Result test(void* request, bool& done) = 0;
};

// Initialises the net and then CollNet, and later finalizes them in the same order.
std::unique_ptr<CollNet> startCollNet(int abi);

}  // namespace weft::functional
