// The speed of one-sided operations, and of collectives beside them. The ranks are threads, whose kernels run at once.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "checks.cuh"

namespace weft::gpu {

// Prints the median time of one of the `rounds` that a call of `launch` starts.
template <class Launch>
void measure(OneSidedRank& rank, const char* what, size_t bytes, int rounds, Launch launch) {
  std::vector<double> microseconds;
  for (int turn = 0; turn < 6; ++turn) {
    const auto began = std::chrono::steady_clock::now();
    launch(rounds);
    CUDA(cudaGetLastError());
    rank.meet();
    CUDA(cudaStreamSynchronize(rank.stream));
    rank.meet();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - began;
    if (turn > 0) microseconds.push_back(took.count() / rounds);  // the first also connects
  }
  std::sort(microseconds.begin(), microseconds.end());
  if (rank.rank == 0) std::printf("TIME %s, %zu bytes: %.1f us\n", what, bytes, microseconds[microseconds.size() / 2]);
}

inline int roundsFor(size_t bytes) { return bytes <= 65536 ? 300 : 12; }

__global__ void exchange(ncclDevComm comm, ncclWindow_t window, size_t bytes, size_t pieces, uint64_t before,
                         int rounds) {
  const ncclGin gin{comm, 0};
  const int to = (comm.rank + 1) % comm.nRanks;
  const size_t each = bytes / pieces;
  for (int round = 1; round <= rounds; ++round) {
    // Every other place, so that no two copies can be merged.
    for (size_t piece = 1 + threadIdx.x; piece < pieces; piece += blockDim.x) {
      gin.put(ncclTeamWorld(comm), to, window, kHalf + 2 * piece * each, window, 2 * piece * each, each);
    }
    __syncthreads();
    if (threadIdx.x == 0) gin.put(ncclTeamWorld(comm), to, window, kHalf, window, 0, each, ncclGin_SignalInc{0});
    gin.waitSignal(ncclCoopCta(), 0, before + round);
  }
  gin.flush(ncclCoopCta());
}

// Each rank sends to the next, and waits for what it gets, before it sends again. The bytes are random.
inline void timeExchanges(OneSidedRank& rank) {
  constexpr size_t kLarge = size_t{16} << 20;
  const int next = (rank.rank + 1) % rank.ranks;
  const int previous = (rank.rank + rank.ranks - 1) % rank.ranks;
  beginRound(rank, kLarge);
  uint64_t signalled = 0;
  const auto timePuts = [&](const char* what, size_t bytes, size_t pieces) {
    measure(rank, what, bytes, roundsFor(bytes), [&](int rounds) {
      exchange<<<1, 32, 0, rank.stream>>>(rank.devComm, rank.window, bytes, pieces, signalled, rounds);
      signalled += rounds;
    });
  };
  timePuts("GIN in 1024 puts", 1024 * 7168, 1024);
  for (const size_t bytes : {size_t{8}, kLarge}) {
    timePuts("GIN", bytes, 1);
    measure(rank, "send and receive", bytes, roundsFor(bytes), [&](int rounds) {
      for (int round = 0; round < rounds; ++round) {
        NCCL(rank, ncclGroupStart);
        NCCL(rank, ncclSend, rank.data, bytes, ncclChar, next, rank.comm, rank.stream);
        NCCL(rank, ncclRecv, rank.data + kHalf, bytes, ncclChar, previous, rank.comm, rank.stream);
        NCCL(rank, ncclGroupEnd);
        rank.meet();
      }
    });
#if HAS_HOST_RMA
    // The ranks share hardware queues, so all puts are queued before any wait.
    measure(rank, "host RMA", bytes, roundsFor(bytes), [&](int rounds) {
      for (int round = 0; round < rounds; ++round) {
        ncclWaitSignalDesc_t wait{1, previous, 0, 0};
        NCCL(rank, ncclPutSignal, rank.data, bytes, ncclChar, next, rank.window, kHalf, 0, 0, 0, rank.comm,
             rank.stream);
        rank.meet();
        NCCL(rank, ncclWaitSignal, 1, &wait, rank.comm, rank.stream);
        rank.meet();
      }
    });
#endif
  }
}

inline void timeCollectives(OneSidedRank& rank) {
  beginRound(rank, size_t{16} << 20);
  for (const size_t bytes : {size_t{1} << 10, size_t{1} << 20, size_t{16} << 20}) {
    const auto timeCalls = [&](const char* what, auto call) {
      measure(rank, what, bytes, roundsFor(bytes) / 2, [&](int rounds) {
        for (int round = 0; round < rounds; ++round) {
          call(rank.data, rank.data + kHalf, bytes / sizeof(float));
          rank.meet();
        }
      });
    };
    timeCalls("all-reduce", [&](void* in, void* out, size_t count) {
      NCCL(rank, ncclAllReduce, in, out, count, ncclFloat, ncclSum, rank.comm, rank.stream);
    });
    timeCalls("all-gather", [&](void* in, void* out, size_t count) {
      NCCL(rank, ncclAllGather, in, out, count, ncclFloat, rank.comm, rank.stream);
    });
    timeCalls("reduce-scatter", [&](void* in, void* out, size_t count) {
      NCCL(rank, ncclReduceScatter, in, out, count / rank.ranks, ncclFloat, ncclSum, rank.comm, rank.stream);
    });
  }
}

}  // namespace weft::gpu
