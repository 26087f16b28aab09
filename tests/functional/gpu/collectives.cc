// Collectives on GPU memory.
#include <algorithm>
#include <cstring>
#include <vector>

#include "functional/collnet/group.h"
#include "functional/gpu/machine.h"
#include "functional/harness/options.h"

namespace weft::functional {
namespace {

constexpr int kUint32 = 3;

uint32_t elementOf(int rank, size_t index) {
  return static_cast<uint32_t>(index * 2654435761U) + 977U * static_cast<uint32_t>(rank);
}

void awaitOn(CollNet& plugin, void* request) {
  waitFor("a collective or its flush", [&] {
    bool done = false;
    CHECK_OK(plugin.test(request, done));
    return done;
  });
}

// In place, as with a registered buffer of a user's.
void sumOnGpu(Group& group, const Slice& all, size_t count) {
  const size_t bytes = count * sizeof(uint32_t);
  std::vector<uint32_t> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = elementOf(group.rank(), i);
  std::memcpy(gpu().view(all.data), values.data(), bytes);

  const Slice space{all.data, bytes, all.registration};
  void* request = nullptr;
  CHECK_OK(
      group.plugin().start(group.comm(), {.type = kUint32, .count = count, .parts = {space}, .own = space}, request));
  awaitOn(group.plugin(), request);
  CHECK(!gpu().isFlushed(all.data, bytes));
  CHECK_OK(
      group.plugin().iflush(group.comm(), {nullptr, 0, all.registration}, request));  // NCCL's range may be a dummy
  CHECK(request != nullptr);
  awaitOn(group.plugin(), request);
  CHECK(gpu().isFlushed(all.data, bytes));

  std::memcpy(values.data(), gpu().view(all.data), bytes);
  for (size_t i = 0; i < count; ++i) {
    for (int rank = 0; rank < group.ranks(); ++rank) values[i] -= elementOf(rank, i);
  }
  CHECK(std::all_of(values.begin(), values.end(), [](uint32_t rest) { return rest == 0; }));
}

void reducesGpuMemory(Rank& self, int aggregators) {
  constexpr size_t kMostElements = 300'001;
  setUpMachine("cxi", hasNewHeaders() ? Vendor::Cuda : Vendor::Hip);
  setVariable("STANDIN_NICS", "2");
  if (aggregators == 0) setVariable("WEFT_COLLNET", "embedded");
  Job job(self, aggregators);
  Group group(job);
  group.plugin().checkDevicesAreTheNets();
  Slice all{gpu().allocate(kMostElements * sizeof(uint32_t), 0, false), kMostElements * sizeof(uint32_t)};
  CHECK_OK(group.plugin().regMr(group.comm(), all.data, all.bytes, nccl::kPtrCuda, all.registration));
  for (const size_t count : {size_t{1}, size_t{5000}, kMostElements}) sumOnGpu(group, all, count);

  // An abort may come in the middle of a flush.
  void* request = nullptr;
  const Slice word{all.data, sizeof(uint32_t), all.registration};
  CHECK_OK(group.plugin().start(group.comm(), {.type = kUint32, .count = 1, .parts = {word}, .own = word}, request));
  awaitOn(group.plugin(), request);
  self.barrier();
  CHECK_OK(group.plugin().iflush(group.comm(), word, request));
  CHECK_OK(group.plugin().deregMr(group.comm(), all.registration));
  gpu().free(all.data);
  group.close();
  self.barrier();
}

// With host memory the ranks would take over a lost aggregator's shards.
void failsOnLosingAnAggregator(Rank& self) {
  constexpr size_t kElements = 100'000;
  constexpr size_t kBytes = kElements * sizeof(uint32_t);
  setUpMachine("cxi", Vendor::Hip);
  Job job(self, 1);
  Group group(job);
  Slice all{gpu().allocate(kBytes, 0, false), kBytes};
  CHECK_OK(group.plugin().regMr(group.comm(), all.data, all.bytes, nccl::kPtrCuda, all.registration));
  sumOnGpu(group, all, kElements);
  const Log log;
  self.barrier();
  if (self.index() == 0) RankProcess(job.aggregators().back().process()).stop();
  self.barrier();
  void* request = nullptr;
  CHECK_OK(
      group.plugin().start(group.comm(), {.type = kUint32, .count = kElements, .parts = {all}, .own = all}, request));
  bool done = false;
  CHECK_OK(group.plugin().test(request, done));
  self.barrier();
  if (self.index() == 0) job.aggregators().back().kill();
  waitFor("the collective to fail", [&] { return group.plugin().test(request, done) != Result::Success || done; });
  CHECK(!done);
  CHECK_EQ(log.warnings({"lost the aggregator", "no copy of GPU memory"}).size(), 1);
  self.barrier();
  CHECK_OK(group.plugin().deregMr(group.comm(), all.registration));
  gpu().free(all.data);
}

void leavesGpuMemoryToTheRingUnlessAsked(Rank& self) {
  setUpMachine("cxi", Vendor::Hip);
  Job job(self);
  const Log log;
  Group group(self, job.plugin(), inOrder(self.count()));
  CHECK(group.connect() != Result::Success);
  CHECK_EQ(log.warnings({"takes GPU memory"}).size(), 1);
  self.barrier();
}

}  // namespace

void addGpuCollNetScenarios(Scenarios& scenarios) {
  scenarios.push_back({"gpu/collnet/embedded", 3, AnyProtocol, [](Rank& self) { reducesGpuMemory(self, 0); }});
  scenarios.push_back({"gpu/collnet/aggregators", 2, Rdma, [](Rank& self) { reducesGpuMemory(self, 2); }});
  scenarios.push_back({"gpu/collnet/lost-aggregator", 2, Rdma, failsOnLosingAnAggregator});
  scenarios.push_back({"gpu/collnet/automatic", 2, Untouched, leavesGpuMemoryToTheRingUnlessAsked});
}

}  // namespace weft::functional
