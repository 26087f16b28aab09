// Two ways to run several NCCL ranks on one GPU. In both, each rank claims a host of its own, which NCCL needs to
// accept them and which sends all their traffic through the network.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpu/collective.h"

namespace weft::gpu {

struct Job {
  std::string libnccl;
  std::string folder;  // the same for all ranks
  int ranks;
  bool registers = false;  // its buffers, with ncclCommRegister
  int ranksPerNode = 1;    // for ranks that are threads
};

enum class Scope : uint8_t {
  Net,            // every collective
  CollnetChain,   // all-reduce, and its exact bits for every type and operation
  CollnetDirect,  // those, all-gather and reduce-scatter
};

// Checks collectives as one of several processes. The GPU runs these in turns, so their speed means nothing.
void checkCollectives(const Job& job, int rank, Scope scope);
// The same with all ranks as threads. GPUDirect over the stand-in needs that: between processes, each of its copies
// would wait for its turn on the GPU.
void checkCollectivesInThreads(const Job& job, Scope scope);

// Checks one thing that jobs do besides collectives, as one of several processes. False if there is no such case.
bool checkLifeCycle(const Job& job, int rank, const std::string& name);

// Runs a case of the library that is built from one_sided/cases.cu, as one of several processes or with all ranks as
// threads.
void runOneSided(const Job& job, std::optional<int> onlyRank, const std::string& cases, const std::string& name);

// Times each combination, with all ranks as threads, whose kernels run at once. Prints a line of JSON for each. A size
// is that of one rank's input.
struct Series {
  std::vector<Collective> collectives;
  std::vector<Values> values;
  std::vector<size_t> sizes;
};
void timeCollectives(const Job& job, const Series& series);

}  // namespace weft::gpu
