// One rank with a window, for the cases of one-sided operations. NCCL's device interface changes with each release, so
// `run` compiles this folder with nvcc against the headers of the NCCL under test.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nccl.h>
#include <nccl_device.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <string>
#include <thread>

// Ends the process without any clean-up, which would wait for kernels that in turn wait for this rank.
#define REQUIRE(condition)                                                             \
  do {                                                                                 \
    if (condition) break;                                                              \
    std::fprintf(stderr, "FAILED: %s, line %d: %s\n", __FILE__, __LINE__, #condition); \
    std::fflush(nullptr);                                                              \
    _exit(1);                                                                          \
  } while (false)
#define CUDA(call) REQUIRE((call) == cudaSuccess)
// A function of this rank's copy of NCCL.
#define NCCL(rank, name, ...) \
  REQUIRE(reinterpret_cast<decltype(&name)>(dlsym((rank).library, #name))(__VA_ARGS__) == ncclSuccess)

#define HAS_HOST_RMA (NCCL_VERSION_CODE >= NCCL_VERSION(2, 30, 7))

namespace weft::gpu {

// The window's first half is for what a rank sends, and the second for what it gets.
inline constexpr size_t kHalf = size_t{256} << 20;
inline constexpr int kContexts = 4;

struct OneSidedRank {
  OneSidedRank(const char* libnccl, const std::string& folder, int ownRank, int allRanks)
      : rank(ownRank), ranks(allRanks), library(dlopen(libnccl, RTLD_NOW)) {
    REQUIRE(library != nullptr);
    const int file = open((folder + "/meeting").c_str(), O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0 && ftruncate(file, sizeof(Meeting)) == 0);
    meeting = static_cast<Meeting*>(mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    REQUIRE(meeting != MAP_FAILED && close(file) == 0);
    CUDA(cudaSetDevice(0));
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaMallocHost(&wrong, sizeof *wrong));
    *wrong = 0;
    if (rank == 0) NCCL(*this, ncclGetUniqueId, &meeting->id);
    meet();
    NCCL(*this, ncclCommInitRank, &comm, ranks, meeting->id, rank);
    NCCL(*this, ncclMemAlloc, reinterpret_cast<void**>(&data), 2 * kHalf);
    meet();
  }

  ~OneSidedRank() {
    meet();
    if (hasDevComm) NCCL(*this, ncclDevCommDestroy, comm, &devComm);
    if (window != nullptr) NCCL(*this, ncclCommWindowDeregister, comm, window);
    NCCL(*this, ncclCommDestroy, comm);
  }

  // It stays null where NCCL has turned symmetric memory off.
  void registerWindow() {
    NCCL(*this, ncclCommWindowRegister, comm, data, 2 * kHalf, &window, NCCL_WIN_COLL_SYMMETRIC);
    meet();
  }

  void startGin() {
    REQUIRE(window != nullptr);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 29, 7)
    ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    needs.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
#else
    ncclDevCommRequirements needs{};
#endif
    needs.ginContextCount = needs.ginSignalCount = kContexts;
    NCCL(*this, ncclDevCommCreate, comm, &needs, &devComm);
    hasDevComm = true;
    meet();
  }

  void meet() {
    const int due = ++meetings * ranks;
    for (++meeting->arrivals; meeting->arrivals < due;) std::this_thread::yield();
  }

  // Returns once all ranks' streams are idle, and no kernel has found a wrong byte.
  void finish() {
    CUDA(cudaGetLastError());  // a kernel that could not be launched finds nothing wrong
    ncclResult_t error = ncclSuccess;
    while (error == ncclSuccess && cudaStreamQuery(stream) == cudaErrorNotReady) {
      NCCL(*this, ncclCommGetAsyncError, comm, &error);
    }
    REQUIRE(error == ncclSuccess);
    CUDA(cudaStreamSynchronize(stream));
    cudaGetLastError();  // which may hold the query's "not ready"
    REQUIRE(*wrong == 0);
    meet();
  }

  struct Meeting {
    std::atomic<int> arrivals;
    ncclUniqueId id;
  };

  const int rank;
  const int ranks;
  void* const library;
  Meeting* meeting = nullptr;
  int meetings = 0;
  cudaStream_t stream = nullptr;
  ncclComm_t comm = nullptr;
  unsigned char* data = nullptr;
  ncclWindow_t window = nullptr;
  ncclDevComm devComm{};
  bool hasDevComm = false;
  unsigned* wrong = nullptr;  // kernels set it
};

}  // namespace weft::gpu
