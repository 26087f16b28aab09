// One rank of real NCCL on the first GPU. Any failure ends the process.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <span>
#include <string>
#include <vector>

#include "gpu/collective.h"

namespace weft::gpu {

// libnccl, opened by path so that a process can hold several copies and any release can be tested.
struct Nccl {
  static Nccl open(const std::string& path);

  decltype(&ncclGetVersion) getVersion;
  decltype(&ncclGetUniqueId) getUniqueId;
  decltype(&ncclCommInitRankConfig) commInitRankConfig;
  decltype(&ncclCommSplit) commSplit;
  decltype(&ncclCommAbort) commAbort;
  decltype(&ncclCommDestroy) commDestroy;
  decltype(&ncclCommGetAsyncError) commGetAsyncError;
  decltype(&ncclCommRegister) commRegister;
  decltype(&ncclCommDeregister) commDeregister;
  decltype(&ncclMemAlloc) memAlloc;
  decltype(&ncclMemFree) memFree;
  decltype(&ncclGetErrorString) getErrorString;
  decltype(&ncclGetLastError) getLastError;
  decltype(&ncclAllReduce) allReduce;
  decltype(&ncclAllGather) allGather;
  decltype(&ncclReduceScatter) reduceScatter;
  decltype(&ncclBroadcast) broadcast;
  decltype(&ncclSend) send;
  decltype(&ncclRecv) recv;
  decltype(&ncclGroupStart) groupStart;
  decltype(&ncclGroupEnd) groupEnd;
};

class Rank {
 public:
  // No operation's input or output may have more than `capacity` elements.
  Rank(const std::string& libnccl, int rank, int ranks, size_t capacity, bool registers = false);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  // NCCL's defaults, in a form that the loaded release takes.
  [[nodiscard]] ncclConfig_t defaultConfig() const;
  ncclUniqueId makeId();
  // Rank 0 leaves the id in the file `idPath`, which must be new, and the others wait for it.
  void join(const std::string& idPath, ncclConfig_t config);
  void join(const ncclUniqueId& id, ncclConfig_t config);
  // From now on it is in a child communicator, with the ranks in reverse order. The parent is destroyed last.
  void split(bool sharesResources);
  void destroy();
  void abort();

  // Puts the input on the GPU and overwrites the output with garbage.
  void prepare(const Operation& operation);
  void spoilOutput(const Operation& operation);
  void launch(const Operation& operation);
  // Captures the operation once, and then each call of `replay` launches that graph.
  void capture(const Operation& operation);
  void replay();
  // The quickest way to wait, though it never returns if the network fails.
  void wait();
  void waitOrReportError();
  // Checks every element of the output, and that the one after it is untouched.
  void verify(const Operation& operation);

  void copyIn(std::span<const std::byte> data);
  void launchAllReduceInPlace(size_t count, ncclDataType_t type, ncclRedOp_t reduction);
  void copyOut(std::span<std::byte> data);

 private:
  void launchAllToAll(size_t count);
  // A non-blocking communicator may finish a call later.
  void settle(ncclResult_t result, const char* what) const;
  void dropGraph();
  void require(cudaError_t result, const char* what) const;
  void require(ncclResult_t result, const char* what) const;

  Nccl nccl_;
  int rank_;
  int ranks_;
  bool registers_;
  std::vector<Element> host_;
  Element* input_ = nullptr;
  Element* output_ = nullptr;
  std::vector<void*> registrations_;
  cudaStream_t stream_ = nullptr;
  ncclComm_t comm_ = nullptr;
  std::vector<ncclComm_t> parents_;
  cudaGraphExec_t graph_ = nullptr;
};

}  // namespace weft::gpu
