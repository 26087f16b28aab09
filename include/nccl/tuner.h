// The tables that a tuner exports. NCCL looks for them in the net plugin if it finds no other tuner.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nccl/types.h"

namespace weft::nccl {

// As ncclFunc_t.
inline constexpr int kBroadcast = 0;
inline constexpr int kReduce = 1;
inline constexpr int kAllGather = 2;
inline constexpr int kAllReduce = 4;

// The rows and columns of the cost table.
inline constexpr size_t kAlgorithmTree = 0;
inline constexpr size_t kAlgorithmRing = 1;
inline constexpr size_t kAlgorithmCollNetDirect = 2;
inline constexpr size_t kAlgorithmCollNetChain = 3;
inline constexpr size_t kAlgorithmNvls = 4;
inline constexpr size_t kAlgorithmPat = 6;
inline constexpr size_t kProtocolLl = 0;
inline constexpr size_t kProtocolLl128 = 1;
inline constexpr size_t kProtocolSimple = 2;

struct TunerV5 {
  const char* name;
  Result (*init)(void** context, uint64_t commId, size_t ranks, size_t nodes, Logger logger, void* nvlDomains,
                 void* constants);
  // `costs` is declared as float**, but is one array, row by row, of microseconds. NCCL takes the cheapest entry that
  // is not negative. `channels` of 0 leaves their number to NCCL.
  Result (*getCollInfo)(void* context, int collective, size_t bytes, int pipelined, float* costs, int algorithms,
                        int protocols, int registered, int* channels);
  Result (*finalize)(void* context);
};
static_assert(sizeof(TunerV5) == 32);

// For NCCL 2.22 to 2.27.
struct TunerV3 {
  const char* name;
  Result (*init)(size_t ranks, size_t nodes, Logger logger, void** context);
  Result (*getCollInfo)(void* context, int collective, size_t bytes, int pipelined, float* costs, int algorithms,
                        int protocols, int* channels);
  Result (*destroy)(void* context);
};
static_assert(sizeof(TunerV3) == 32);

}  // namespace weft::nccl
