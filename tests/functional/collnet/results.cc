// Every call that NCCL may make gives the oracle's bits, on either kind of reducer.
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "functional/collnet/scenarios.h"
#include "functional/harness/network.h"
#include "functional/scenarios/process.h"

namespace weft::functional {
namespace {

using oracle::Type;

// Rank 0's aggregators must outlast the others' calls.
void finishCleanly(Job& job, Group& group, const Log& log) {
  group.closeOn(job.reducers());
  log.checkNoWarning();
  job.self().barrier();
}

void checkSupport(CollNet& plugin) {
  for (int type = -1; type <= oracle::kTypes; ++type) {
    for (int reduction = -1; reduction <= oracle::kOperations; ++reduction) {
      const bool known = type >= 0 && type < oracle::kTypes && reduction >= 0 && reduction < oracle::kOperations;
      CHECK_EQ(plugin.supports(type, reduction), known);
    }
  }
}

void checkFlush(Group& group) {
  Collective collective(group, {.bytes = sizeof(float)});
  CHECK_OK(collective.start());
  CHECK_OK(collective.wait());
  for (const size_t bytes : {sizeof(float), size_t{0}}) {
    Slice range = collective.call().own;
    range.bytes = bytes;
    void* request = nullptr;
    CHECK_OK(group.plugin().iflush(group.comm(), range, request));
    bool done = request == nullptr;
    while (!done) CHECK_OK(group.plugin().test(request, done));
  }
}

// Some releases register user buffers as GPU memory without asking.
void checkGpuMemoryIsRefused(Group& group) {
  const Buffer buffer(4096);
  void* registration = nullptr;
  CHECK(group.plugin().regMr(group.comm(), buffer.bytes().data(), 4096, nccl::kPtrCuda, registration) !=
        Result::Success);
}

void servesEveryVersion(Job& job) {
  for (const int abi : {12, 11, 10, 9, 8, 7, 6}) {
    trace(text("v", abi));
    const std::unique_ptr<CollNet> plugin = startCollNet(abi);
    plugin->checkDevicesAreTheNets();
    checkSupport(*plugin);
    Group group(job.self(), *plugin, interleaved(job.self().count()));
    CHECK_OK(group.connect());
    checkGpuMemoryIsRefused(group);
    checkFlush(group);
    CHECK_OK(stream(group, {{.bytes = 32 * kKiB}, {.bytes = kMiB + 2, .type = Type::BFloat16, .inPlace = true}}));
    if (abi >= kFirstAbiWithWindows) exercise(group);
    group.closeOn(job.reducers());
  }
  job.self().barrier();
}

Plans everyTypeAndOperation(size_t ranks) {
  Plans plans;
  for (int number = 0; number < oracle::kTypes; ++number) {
    const Type type{number};
    const size_t width = oracle::widthOf(type);
    for (int reduction = 0; reduction < oracle::kOperations; ++reduction) {
      const oracle::Operation operation{reduction};
      plans.push_back({Kind::AllReduce, 1031 * width, type, operation});
      plans.push_back({Kind::ReduceScatter, ranks * 301 * width, type, operation, 301 * width});
    }
    plans.push_back({Kind::AllReduce, width, type});
  }
  return plans;
}

void servesGroupsOfAnySize(Job& job) {
  const Log log;
  for (const int ranks : {8, 5, 3, 2, 1}) {
    if (job.self().index() >= ranks) break;
    Group group(job, interleaved(ranks));
    CHECK_OK(Batch(group, everyTypeAndOperation(static_cast<size_t>(ranks))).wait());
    exercise(group);
    group.closeOn(job.reducers());
  }
  log.checkNoWarning();
  job.self().barrier();
}

void servesAnyWindow(Job& job) {
  const Log log;
  Group group(job);
  constexpr size_t kBeyond32Bits = size_t{5} << 30;
  CHECK_OK(stream(
      group,
      {
          {.kind = Kind::AllGather, .bytes = 150, .type = Type::Uint8, .bytesPerRank = 100, .offset = 80},
          {.kind = Kind::AllGather, .bytes = 1, .type = Type::Uint8, .bytesPerRank = 1, .offset = 2},
          {.kind = Kind::ReduceScatter, .bytes = 400, .bytesPerRank = 400, .offset = 320},
          {.kind = Kind::ReduceScatter, .bytes = 8, .bytesPerRank = kBeyond32Bits, .offset = 2 * kBeyond32Bits - 4},
          {.kind = Kind::ReduceScatter, .bytes = 3 * kMiB, .bytesPerRank = kMiB, .parts = 100},
          {.bytes = 0},
      }));
  CHECK_OK(Batch(group, randomPlans(group, 64, kMiB, static_cast<uint64_t>(job.self().abi()))).wait());
  finishCleanly(job, group, log);
}

void reducesHalfAGibibyteInBoundedMemory(Job& job) {
  constexpr double kBound = 192;
  const Log log;
  Group group(job);
  {
    Collective collective(group, {.bytes = 512 * kMiB, .inPlace = true});
    const double before = peakMebibytes(getpid());
    CHECK_OK(collective.start());
    while (!collective.poll()) sleepFor(100e-6);  // on a crowded machine, this one call can outlast kPatience
    CHECK_OK(collective.wait());
    note(text("grew by ", peakMebibytes(getpid()) - before, " MiB"));
    CHECK(peakMebibytes(getpid()) - before < kBound);
  }
  for (const Aggregator& aggregator : job.aggregators()) {
    note(text("an aggregator's peak is ", peakMebibytes(aggregator.process()), " MiB"));
    CHECK(peakMebibytes(aggregator.process()) < kBound);
  }
  finishCleanly(job, group, log);
}

// NCCL's proxy stops calling once its own requests are done, and may be slow to test them.
void needsNoCallsFromARankThatHasPosted(Job& job) {
  Rank& self = job.self();
  const Log log;
  Group group(job);
  for (int idler = 0; idler < self.count(); ++idler) {
    Batch batch(group, randomPlans(group, 8, kMiB, static_cast<uint64_t>(idler)));
    if (self.index() != idler) CHECK_OK(batch.wait());
    self.barrier();
    CHECK_OK(batch.wait());
  }
  finishCleanly(job, group, log);
}

// The leaver owns none of the last window, so it is done first. Process 0, which has the aggregators, stays.
template <int LeaversPosition>
void finishesAfterARankHasExited(Job& job) {
  Rank& self = job.self();
  const Log log;
  Participants participants{{0, 0}, {1, 1}};
  participants.insert(participants.begin() + LeaversPosition, {2, 2});
  Group group(job, participants);
  {
    Batch batch(group, Plans(4, {.kind = Kind::ReduceScatter, .bytes = 4 * kMiB, .bytesPerRank = 2 * kMiB}));
    if (self.index() == 2) sendPid(self);
    if (self.index() == 0) RankProcess(self, 2).awaitExit();
    CHECK_OK(batch.wait());
  }
  group.closeOn(job.reducers());
  log.checkNoWarning();
  if (self.index() == 1) self.tell(0);
  if (self.index() == 0) self.hear(1);
}

void servesGroupsOnSeveralThreads(Job& job) {
  const Log log;
  Group first(job);
  Group second(job, inOrder(job.self().count()));
  const auto work = [](Group& group) { CHECK_OK(stream(group, randomPlans(group, 40, kMiB, group.nextSeed()))); };
  // NCCL's service thread registers memory while its progress thread has calls in flight, some in the same range.
  const auto registerMeanwhile = [&] {
    const Buffer buffer(kMiB);
    repeatFor(0.2, [&] {
      std::array<void*, 2> twice{};
      for (void*& made : twice)
        CHECK_OK(job.plugin().regMr(first.comm(), buffer.bytes().data(), kMiB, nccl::kPtrHost, made));
      for (void* made : twice) CHECK_OK(job.plugin().deregMr(first.comm(), made));
    });
  };
  std::array threads{std::thread([&] { work(second); }), std::thread(registerMeanwhile)};
  work(first);
  for (std::thread& thread : threads) thread.join();
  second.closeOn(job.reducers());
  finishCleanly(job, first, log);
}

// With an aggregator, the last host has that and no rank.
void usesEveryRail(Rank& self, bool withAggregator) {
  constexpr size_t kCalls = 48;
  constexpr size_t kBytes = 512 * kKiB;
  setVariable("WEFT_TOKEN", "secret");
  setVariable("WEFT_PACKING", "off");  // since the bytes on the wire are counted
  const Network network(self, rails(self, 2, 200));
  Job job(self);
  const bool isRank = self.index() < 2;
  if (withAggregator) {
    job.addAggregator(2, isRank ? "" : job.aggregators().emplace_back(railAddress(2, 0), "--threads 1").address());
  }
  if (isRank) {
    Group group(job, inOrder(2));
    CHECK_OK(stream(group, Plans(kCalls, {.bytes = kBytes})));
    group.closeOn(job.reducers());
  }
  self.barrier();

  if (onSoftRoce()) return;  // it resends whenever the emulator pauses
  const std::array traffic{network.traffic(0), network.traffic(1)};
  const uint64_t sent = traffic[0].sent + traffic[1].sent;
  for (const Traffic& rail : traffic) CHECK(rail.sent > sent / 10 && rail.received > sent / 10);
  // What aggregators are for: the data crosses a rank's links once each way.
  note(text(sent, " bytes sent"));
  if (isRank) CHECK(sent > kCalls * kBytes);
  if (isRank) CHECK_IF_ALONE(sent < kCalls * kBytes * 5 / 4);
}

}  // namespace

void addCollNetResultScenarios(Scenarios& scenarios) {
  addForBothReducers(scenarios, "group-sizes", 8, Rdma, servesGroupsOfAnySize, Load::Heavy);
  addForBothReducers(scenarios, "versions", 2, Untouched, servesEveryVersion);
  addForBothReducers(scenarios, "windows", 3, AnyMode, servesAnyWindow);
  addForBothReducers(scenarios, "idle-rank", 3, Rdma, needsNoCallsFromARankThatHasPosted);
  addForBothReducers(scenarios, "first-exits", 3, Rdma, finishesAfterARankHasExited<0>);
  addForBothReducers(scenarios, "last-exits", 3, SendRecv, finishesAfterARankHasExited<2>);
  addForBothReducers(scenarios, "threads", 2, Workers, servesGroupsOnSeveralThreads);
  scenarios.push_back({"collnet/rails/embedded", 2, Rdma, [](Rank& self) { usesEveryRail(self, false); }});
  scenarios.push_back({"collnet/rails/aggregators", 3, Rdma, [](Rank& self) { usesEveryRail(self, true); }});
  addForBothReducers(scenarios, "512-mib", 2, Rdma, reducesHalfAGibibyteInBoundedMemory, Load::Heavy);
}

}  // namespace weft::functional
