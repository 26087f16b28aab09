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

  decltype(&ncclGetUniqueId) getUniqueId;
  decltype(&ncclCommInitRank) commInitRank;
  decltype(&ncclCommDestroy) commDestroy;
  decltype(&ncclCommGetAsyncError) commGetAsyncError;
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
  Rank(const std::string& libnccl, int rank, int ranks, size_t capacity);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  ncclUniqueId makeId();
  void join(const ncclUniqueId& id);

  // Puts the input on the GPU and spoils the output.
  void prepare(const Operation& operation);
  void launch(const Operation& operation);
  // The quickest way to wait, though it never returns if the network fails.
  void wait();
  void waitOrReportError();
  // Checks every element of the output, and that the one after it is untouched.
  void verify(const Operation& operation);

  // From the input's copy to the GPU to the result's copy back.
  void allReduceInPlace(std::span<std::byte> data, size_t count, ncclDataType_t type, ncclRedOp_t reduction);

 private:
  void launchAllToAll(size_t count);
  void require(cudaError_t result, const char* what) const;
  void require(ncclResult_t result, const char* what) const;

  Nccl nccl_;
  int rank_;
  int ranks_;
  std::vector<Element> host_;
  Element* input_ = nullptr;
  Element* output_ = nullptr;
  cudaStream_t stream_ = nullptr;
  ncclComm_t comm_ = nullptr;
};

}  // namespace weft::gpu
