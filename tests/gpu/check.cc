#include <barrier>
#include <cstdio>

#include "gpu/copies.h"
#include "gpu/die.h"
#include "gpu/modes.h"
#include "gpu/rank.h"
#include "oracle/reduction.h"

namespace weft::gpu {
namespace {

// From those that NCCL sends with its LL protocol, across the plugin's eager limit, to many stripes and chunks.
constexpr std::array<size_t, 10> kCounts{1, 3, 256, 1021, 4096, 8193, 32771, 262144, 1000003, 2097152};
constexpr size_t kRoundsPerCount = 3;

// tests/gpu/run compares these with the plugin's counters.
void reportRight(int rank, size_t calls, std::string_view collective) {
  std::puts(base::format("rank {}: {} calls of {} are right", rank, calls, collective).c_str());
  std::fflush(stdout);
}

// Copying and allocating can wait for another thread's kernel, which may be waiting for this rank. So the ranks of a
// process wait at a barrier between such work and a collective.
using Barrier = std::barrier<>;

template <class Launch>
void runBetweenBarriers(Rank& self, Barrier& barrier, Launch launch) {
  barrier.arrive_and_wait();
  launch();
  self.waitOrReportError();
  barrier.arrive_and_wait();
}

// With one GPU per node, NCCL only copies, so the bits are the plugin's.
void checkBits(Rank& self, Barrier& barrier, int rank, int ranks, oracle::Type type, oracle::Operation operation) {
  constexpr size_t kElements = 20011;
  const size_t bytes = kElements * oracle::widthOf(type);
  std::vector arrays(static_cast<size_t>(ranks), std::vector<std::byte>(bytes));
  std::vector<const std::byte*> inputs;
  for (std::vector<std::byte>& array : arrays) {
    fillWithSamples(type, inputs.size(), array.data(), kElements);
    inputs.push_back(array.data());
  }
  std::vector<std::byte> expected(bytes);
  oracle::reduce(type, operation, inputs, expected.data(), kElements);

  std::vector<std::byte>& own = arrays[static_cast<size_t>(rank)];
  self.copyIn(own);
  runBetweenBarriers(self, barrier, [&] {
    self.launchAllReduceInPlace(kElements, static_cast<ncclDataType_t>(type), static_cast<ncclRedOp_t>(operation));
  });
  self.copyOut(own);
  for (size_t i = 0; i < kElements; ++i) {
    if (codeAt(type, own.data(), i) == codeAt(type, expected.data(), i)) continue;
    die("rank {} of {}, all-reduce, {} of {}: element {} is {:#x}, not {:#x}", rank, ranks, nameOf(operation),
        nameOf(type), i, codeAt(type, own.data(), i), codeAt(type, expected.data(), i));
  }
}

Collective lastCollectiveOf(Scope scope) {
  if (scope == Scope::CollnetChain) return Collective::AllReduce;
  return scope == Scope::CollnetDirect ? Collective::ReduceScatter : Collective::AllToAll;
}

void checkAsRank(const Job& job, const std::string& libnccl, int rank, Scope scope, Barrier& barrier) {
  Rank self(libnccl, rank, job.ranks, kCounts.back() * static_cast<size_t>(job.ranks), job.registers);
  barrier.arrive_and_wait();
  self.join(job.folder + "/id", self.defaultConfig());
  barrier.arrive_and_wait();

  uint32_t round = 0;
  const size_t rounds = scope == Scope::Net ? kRoundsPerCount : 1;
  for (size_t kind = 0; kind <= static_cast<size_t>(lastCollectiveOf(scope)); ++kind) {
    for (const size_t count : kCounts) {
      for (size_t i = 0; i < rounds; ++i) {
        const Operation operation{static_cast<Collective>(kind), job.ranks, count, ++round};
        self.prepare(operation);
        runBetweenBarriers(self, barrier, [&] { self.launch(operation); });
        self.verify(operation);
      }
    }
    reportRight(rank, kCounts.size() * rounds, kCollectiveNames[kind]);
  }
  if (scope == Scope::Net) return;

  for (int type = 0; type < oracle::kTypes; ++type) {
    for (int operation = 0; operation < oracle::kOperations; ++operation) {
      checkBits(self, barrier, rank, job.ranks, oracle::Type{type}, oracle::Operation{operation});
    }
  }
  reportRight(rank, size_t{oracle::kTypes} * oracle::kOperations, "all-reduce");
}

}  // namespace

void checkCollectives(const Job& job, int rank, Scope scope) {
  Barrier barrier(1);
  checkAsRank(job, job.libnccl, rank, scope, barrier);
}

void checkCollectivesInThreads(const Job& job, Scope scope) {
  Barrier barrier(job.ranks);
  runRanksAsThreads(job,
                    [&](const std::string& libnccl, int rank) { checkAsRank(job, libnccl, rank, scope, barrier); });
}

}  // namespace weft::gpu
