// All-to-all exchanges by GIN and by host RMA, with every byte checked.
#pragma once

#include <initializer_list>
#include <vector>

#include "rank.cuh"

namespace weft::gpu {

// In a round, each rank sends `bytes` to each rank. The shares lie side by side in both halves of the window.
struct Round {
  unsigned char* data;
  size_t bytes;
  int rank;
  int ranks;
  unsigned number;
  unsigned* wrong;

  __device__ unsigned char valueOf(int from, int to, size_t at) const {
    return ((at + 1) * 0x9e3779b97f4a7c15 + (number * 256ULL + from * 16 + to) * 0xd1b54a32d192ed03) >> 56;
  }
  // From the end, which lands last.
  __device__ void check(size_t begin, size_t end) const {
    const volatile unsigned char* received = data + kHalf;
    for (int from = 0; from < ranks; ++from) {
      for (size_t back = threadIdx.x; back < end - begin; back += blockDim.x) {
        const size_t at = end - 1 - back;
        if (received[from * bytes + at] != valueOf(from, rank, at)) *wrong = 1;
      }
    }
    if (received[ranks * bytes] != kUntouched) *wrong = 1;
  }
  __device__ size_t shareOf(unsigned block) const { return bytes * block / gridDim.x; }

  static constexpr unsigned char kUntouched = 0xa5;
};

__global__ void fill(Round round) {
  for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < round.ranks * round.bytes;
       at += gridDim.x * blockDim.x) {
    round.data[at] = round.valueOf(round.rank, at / round.bytes, at % round.bytes);
    round.data[kHalf + at] = ~round.valueOf(at / round.bytes, round.rank, at % round.bytes);
  }
  round.data[kHalf + round.ranks * round.bytes] = Round::kUntouched;
}

__global__ void checkAll(Round round) { round.check(round.shareOf(blockIdx.x), round.shareOf(blockIdx.x + 1)); }

__global__ void idle(unsigned milliseconds) {
  for (; milliseconds > 0; --milliseconds) __nanosleep(1'000'000);
}

// Each block moves its share in `pieces` puts, and only the last has a signal. The check follows the signal at once.
__global__ void allToAllByPuts(Round round, ncclDevComm comm, ncclWindow_t window, size_t pieces, unsigned delayMs) {
  for (; delayMs > 0; --delayMs) __nanosleep(1'000'000);
  const ncclGin gin{comm, static_cast<int>(blockIdx.x % comm.ginContextCount)};
  const size_t begin = round.shareOf(blockIdx.x);
  const size_t end = round.shareOf(blockIdx.x + 1);
  if (const int to = threadIdx.x; to < round.ranks) {
    for (size_t piece = 0; piece < pieces; ++piece) {
      const size_t at = begin + (end - begin) * piece / pieces;
      const size_t bytes = begin + (end - begin) * (piece + 1) / pieces - at;
      const size_t target = kHalf + round.rank * round.bytes + at;
      const size_t source = to * round.bytes + at;
      if (piece + 1 < pieces) {
        gin.put(ncclTeamWorld(comm), to, window, target, window, source, bytes);
      } else {
        gin.put(ncclTeamWorld(comm), to, window, target, window, source, bytes, ncclGin_SignalAdd{blockIdx.x, 3});
      }
    }
  }
  gin.waitSignal(ncclCoopCta(), blockIdx.x, 3 * round.ranks);
  round.check(begin, end);
  gin.flush(ncclCoopCta());
  if (threadIdx.x != 0) return;
  if (gin.readSignal(blockIdx.x) != 3 * round.ranks) *round.wrong = 1;
  gin.resetSignal(blockIdx.x);
}

inline Round beginRound(OneSidedRank& rank, size_t bytes) {
  const Round round{rank.data, bytes, rank.rank, rank.ranks, static_cast<unsigned>(rank.meetings), rank.wrong};
  fill<<<256, 256, 0, rank.stream>>>(round);
  rank.finish();
  return round;
}

// What a job may do while a kernel waits: it queues work behind it in more streams than there are hardware queues, and
// calls cudaFree, which holds its context's lock until the kernel has ended.
inline void crowd(OneSidedRank& rank, void* toFree) {
  constexpr size_t kBytes = size_t{1} << 20;
  static const std::vector<cudaStream_t> streams = [] {
    std::vector<cudaStream_t> made(48);
    for (cudaStream_t& stream : made) CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return made;
  }();
  static void* const host = [](void* made) { return cudaMallocHost(&made, kBytes), made; }(nullptr);
  cudaEvent_t event = nullptr;
  CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CUDA(cudaEventRecord(event, rank.stream));
  for (cudaStream_t stream : streams) {
    CUDA(cudaStreamWaitEvent(stream, event));
    idle<<<1, 1, 0, stream>>>(0);
    CUDA(cudaMemcpyAsync(host, toFree, kBytes, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaMemcpyAsync(toFree, host, kBytes, cudaMemcpyHostToDevice, stream));
  }
  CUDA(cudaEventDestroy(event));
  CUDA(cudaFree(toFree));
}

// `launch` gets a delay in milliseconds, by which the crowd is in place before Weft is called.
template <class Launch>
void runRounds(OneSidedRank& rank, Launch launch) {
  idle<<<1, 1, 0, rank.stream>>>(0);  // loading it later would wait for the kernel that it is to be queued behind
  for (const size_t bytes : {1, 7, 32, 4100, 70'001, (5 << 20) + 2}) {
    launch(beginRound(rank, bytes), 0);
    rank.finish();
  }
  for (const size_t bytes : {4100, 32, 3 << 20}) {
    void* toFree = nullptr;
    CUDA(cudaMalloc(&toFree, size_t{32} << 20));
    launch(beginRound(rank, bytes), 30);
    CUDA(cudaGetLastError());
    crowd(rank, toFree);
    rank.finish();
  }
}

inline void checkPuts(OneSidedRank& rank) {
  for (const size_t pieces : {1, 37}) {
    runRounds(rank, [&](const Round& round, unsigned delayMs) {
      allToAllByPuts<<<kContexts, 256, 0, rank.stream>>>(round, rank.devComm, rank.window, pieces, delayMs);
    });
  }
}

inline void checkOneLongRound(OneSidedRank& rank) {
  const Round round = beginRound(rank, kHalf / rank.ranks - 1);
  allToAllByPuts<<<kContexts, 256, 0, rank.stream>>>(round, rank.devComm, rank.window, 3, 0);
  rank.finish();
}

#if HAS_HOST_RMA
// It ends with a barrier on a word of the window, which is then reset, so that no source changes while it is read.
__global__ void allToAllByGets(Round round, ncclDevComm comm, ncclWindow_t window) {
  constexpr size_t kWord = 2 * kHalf - 8;
  const ncclGin gin{comm, 0};
  if (const int from = threadIdx.x; from < round.ranks) {
    gin.get(ncclTeamWorld(comm), from, window, round.rank * round.bytes, window, kHalf + from * round.bytes,
            round.bytes);
  }
  gin.flush(ncclCoopCta());
  round.check(0, round.bytes);
  if (const int to = threadIdx.x; to < round.ranks) {
    gin.putValue(ncclTeamWorld(comm), to, window, kWord - 8 - 8 * round.rank, uint64_t{round.number});
    gin.signal(ncclTeamWorld(comm), to, ncclGin_StrongVASignalInc{window, kWord});
  }
  gin.waitSignal(ncclCoopCta(), window, kWord, round.ranks);
  const auto* word = reinterpret_cast<const volatile uint64_t*>(round.data + kWord);
  if (const int from = threadIdx.x; from < round.ranks && word[-1 - from] != round.number) *round.wrong = 1;
  gin.flush(ncclCoopCta());
  if (threadIdx.x != 0) return;
  if (*word != round.ranks) *round.wrong = 1;
  gin.resetSignal(window, kWord);
}

inline void checkGets(OneSidedRank& rank) {
  CUDA(cudaMemsetAsync(rank.data + 2 * kHalf - 8, 0, 8, rank.stream));
  runRounds(rank, [&](const Round& round, unsigned delayMs) {
    idle<<<1, 1, 0, rank.stream>>>(delayMs);
    allToAllByGets<<<1, 256, 0, rank.stream>>>(round, rank.devComm, rank.window);
  });
}

inline void allToAllByHost(OneSidedRank& rank, const Round& round) {
  std::vector<ncclWaitSignalDesc_t> waits;
  for (int to = 0; to < rank.ranks; ++to) {
    NCCL(rank, ncclPutSignal, rank.data + to * round.bytes, round.bytes, ncclChar, to, rank.window,
         kHalf + rank.rank * round.bytes, 0, 0, 0, rank.comm, rank.stream);
    waits.push_back({1, to, 0, 0});
  }
  NCCL(rank, ncclWaitSignal, rank.ranks, waits.data(), rank.comm, rank.stream);
}

inline void checkHostRma(OneSidedRank& rank) {
  REQUIRE(rank.window != nullptr);
  runRounds(rank, [&](const Round& round, unsigned delayMs) {
    idle<<<1, 1, 0, rank.stream>>>(delayMs);
    allToAllByHost(rank, round);
    checkAll<<<64, 256, 0, rank.stream>>>(round);
  });
}

inline void checkHostRmaInGraphs(OneSidedRank& rank) {
  for (const size_t bytes : {8, (3 << 20) + 1}) {
    const Round first = beginRound(rank, bytes);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t launchable = nullptr;
    CUDA(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeGlobal));
    allToAllByHost(rank, first);
    CUDA(cudaStreamEndCapture(rank.stream, &graph));
    CUDA(cudaGraphInstantiate(&launchable, graph));
    for (int replay = 0; replay < 5; ++replay) {
      const Round round = beginRound(rank, bytes);
      CUDA(cudaGraphLaunch(launchable, rank.stream));
      checkAll<<<64, 256, 0, rank.stream>>>(round);
      rank.finish();
    }
    CUDA(cudaGraphExecDestroy(launchable));
    CUDA(cudaGraphDestroy(graph));
  }
}
#endif

}  // namespace weft::gpu
