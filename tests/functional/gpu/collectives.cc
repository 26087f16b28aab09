// Collectives on GPU memory.
#include <algorithm>
#include <cstring>
#include <optional>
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

// Each call comes right after a loss, before the ranks can know of it.
void outlivesAggregatorsWhileIdle(Rank& self) {
  constexpr size_t kElements = 100'000;
  setUpMachine("cxi", Vendor::Hip);
  Job job(self, 2);
  Group group(job);
  Slice all{gpu().allocate(kElements * sizeof(uint32_t), 0, false), kElements * sizeof(uint32_t)};
  CHECK_OK(group.plugin().regMr(group.comm(), all.data, all.bytes, nccl::kPtrCuda, all.registration));
  for (int left = 2; left >= 0; --left) {
    sumOnGpu(group, all, kElements);
    group.countFinished(Kind::AllReduce);
    self.barrier();
    sleepFor(0.01);
    if (self.index() == 0 && left > 0) {
      job.aggregators().back().kill();
      job.aggregators().pop_back();
    }
    self.barrier();
  }
  CHECK_OK(group.plugin().deregMr(group.comm(), all.registration));
  gpu().free(all.data);
  group.closeOn("embedded reducers");
}

// With host memory the ranks would take over a lost aggregator's shards. Rank 1 is stopped with as many in flight as it
// may have, so that the long call cannot finish first.
void failsOnLosingAnAggregator(Rank& self) {
  constexpr size_t kElements = 3'000'000;
  constexpr size_t kBytes = kElements * sizeof(uint32_t);
  setUpMachine("cxi", Vendor::Hip);
  Job job(self, 1);
  Group group(job);
  Slice all{gpu().allocate(kBytes, 0, false), kBytes};
  CHECK_OK(group.plugin().regMr(group.comm(), all.data, all.bytes, nccl::kPtrCuda, all.registration));
  const auto startSum = [&](size_t first, size_t count) {
    const Slice part{all.data + first * sizeof(uint32_t), count * sizeof(uint32_t), all.registration};
    void* started = nullptr;
    CHECK_OK(
        group.plugin().start(group.comm(), {.type = kUint32, .count = count, .parts = {part}, .own = part}, started));
    return started;
  };
  const Log log;
  std::optional<RankProcess> other;
  if (self.index() == 0) other.emplace(self, 1).stop();
  void* shortCall = startSum(0, 1);
  void* request = startSum(1, kElements - 1);
  if (self.index() == 1) {
    sleepFor(1);
    sendPid(self);
  } else {
    awaitOn(group.plugin(), shortCall);
    job.aggregators().back().kill();
    other->resume();
  }
  bool done = false;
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
  scenarios.push_back({"gpu/collnet/idle-loss", 2, Rdma, outlivesAggregatorsWhileIdle});
  scenarios.push_back({"gpu/collnet/automatic", 2, Untouched, leavesGpuMemoryToTheRingUnlessAsked});
}

}  // namespace weft::functional
