// A rank that errs, aborts or dies becomes one clear error on every rank, and no hang.
#include <unistd.h>

#include <csignal>

#include "functional/collnet/scenarios.h"
#include "nccl/net.h"

namespace weft::functional {
namespace {

constexpr Seconds kRankLossNoticed = 5;

void checkGroupStaysFailed(Group& group) { CHECK(stream(group, {{.bytes = 8}}) != Result::Success); }

void reportsCallsThatDiffer(Job& job) {
  const Plan window{.kind = Kind::ReduceScatter, .bytes = 64, .bytesPerRank = 64};
  const std::vector<std::array<Plan, 2>> disputes{
      {{{.bytes = 64}, {.bytes = 68}}},
      {{{.bytes = 64}, {.bytes = 4 * kMiB}}},
      {{{.bytes = 4 * kMiB}, {.bytes = 64}}},
      {{{.bytes = 64}, {.bytes = 64, .type = oracle::Type::Int32}}},
      {{{.bytes = 64}, {.bytes = 64, .operation = oracle::Operation::Max}}},
      {{window, {.kind = Kind::AllGather, .bytes = 64, .type = oracle::Type::Uint8, .bytesPerRank = 64}}},
      {{window, {.kind = Kind::ReduceScatter, .bytes = 64, .bytesPerRank = 64, .offset = 4}}},
  };
  int dissenter = 0;
  for (const auto& [usual, odd] : disputes) {
    Group group(job);
    CHECK_OK(stream(group, {usual}));
    job.self().barrier();
    const Log log;
    const bool dissents = group.rank() == dissenter++ % group.ranks();
    CHECK_EQ(stream(group, {dissents ? odd : usual}), Result::InvalidUsage);
    checkGroupStaysFailed(group);
    CHECK_EQ(log.warnings({"calls differ", text(usual.bytes, " bytes"), text(odd.bytes, " bytes")}).size(), 1);
    job.self().barrier();
  }
}

// Only one rank makes them, so they must not count among its calls.
void refusesBadCallsAndGoesOn(Rank& self) {
  Job job(self);
  Group group(job);
  const auto checkRefused = [&](Kind kind, std::string_view cause, void (*spoil)(CollCall&)) {
    Collective collective(group, {.kind = kind, .bytes = 64, .bytesPerRank = kind == Kind::AllReduce ? 0U : 32U});
    if (self.index() != 0) return;
    const Log log;
    spoil(collective.call());
    CHECK_EQ(collective.start(), Result::InvalidArgument);
    log.checkOnlyWarning({cause});
  };
  checkRefused(Kind::AllReduce, "data type 12", [](CollCall& call) { call.type = 12; });
  checkRefused(Kind::AllReduce, "operation 4", [](CollCall& call) { call.reduction = 4; });
  checkRefused(Kind::AllReduce, "count", [](CollCall& call) { call.count = ~size_t{0}; });
  checkRefused(Kind::AllReduce, "null", [](CollCall& call) { call.own.data = nullptr; });
  checkRefused(Kind::AllReduce, "overlaps", [](CollCall& call) { call.own.data = call.parts[0].data + 4; });
  checkRefused(Kind::AllGather, "shares of 2 ranks", [](CollCall& call) { call.windowOffset = 1; });
  checkRefused(Kind::AllGather, "only 63 of 64", [](CollCall& call) { --call.parts[0].bytes; });
  checkRefused(Kind::ReduceScatter, "only 0 of 64", [](CollCall& call) { call.parts.clear(); });
  checkRefused(Kind::ReduceScatter, "split an element", [](CollCall& call) { call.bytesPerRank = 34; });
  exercise(group);
  group.closeOn(job.reducers());
}

// The aborting rank never makes the last call, so the others cannot finish whatever the timing.
void survivesAnAbortWithCallsInFlight(Job& job) {
  Rank& self = job.self();
  for (int aborter = 0; aborter < self.count(); ++aborter) {
    Group group(job);
    exercise(group);
    self.barrier();
    const Log log;
    Plans plans(8, {.bytes = kMiB, .inPlace = aborter == 1});
    if (self.index() != aborter) plans.push_back({.bytes = 8});
    Batch batch(group, plans);
    if (self.index() == aborter) {
      sleepFor(0.005 * aborter);
    } else {
      CHECK_EQ(batch.wait(), Result::RemoteError);
      checkGroupStaysFailed(group);
      CHECK_EQ(log.warnings({"collnet", text("rank ", interleaved(self.count()).at(static_cast<size_t>(aborter)).rank)})
                   .size(),
               1);
    }
    batch.abandon();
    group.close();
    self.barrier();  // with the memory still inaccessible
  }
  Group next(job);
  exercise(next);
  next.closeOn(job.reducers());
  self.barrier();
}

// NCCL may register a user's buffer and, separately, a larger range around it. Process 0 deregisters the larger one
// while its collective, which uses the smaller, cannot finish, since the other rank has not started.
void sparesACallInsideADeregisteredRange(Job& job) {
  Rank& self = job.self();
  Group group(job);
  const Log log;
  Collective collective(group, {.bytes = kMiB, .inPlace = true});
  Slice& input = collective.call().parts[0];
  void* const larger = input.registration;
  void* smaller = nullptr;
  CHECK_OK(group.plugin().regMr(group.comm(), input.data, input.bytes, nccl::kPtrHost, smaller));
  CHECK(smaller != larger);
  input.registration = collective.call().own.registration = smaller;
  if (self.index() == 0) {
    CHECK_OK(collective.start());
    collective.deregister();
    CHECK(!collective.poll());
  }
  self.barrier();
  if (self.index() != 0) CHECK_OK(collective.start());
  CHECK_OK(collective.wait());
  CHECK_OK(group.plugin().deregMr(group.comm(), smaller));
  collective.deregister();
  exercise(group);
  log.checkNoWarning();
  group.closeOn(job.reducers());
  self.barrier();
}

// Process 2 dies: as the first handle and rank 0, or as the last of both.
template <bool IsFirst>
void reportsADeadRank(Job& job) {
  Rank& self = job.self();
  setVariable("WEFT_PEER_TIMEOUT", "0");
  Group group(job, IsFirst ? Participants{{2, 0}, {0, 1}, {1, 2}} : inOrder(3));
  exercise(group);
  self.barrier();
  const Log log;
  const Seconds start = now();
  const auto dieMidway = [&](size_t call) {
    if (self.index() == 2 && call == 12) kill(getpid(), SIGKILL);
  };
  CHECK_EQ(stream(group, Plans(24, {.bytes = 400 * kKiB}), dieMidway), Result::RemoteError);
  checkPromise("death reported after", now() - start, kRankLossNoticed);
  checkGroupStaysFailed(group);
  CHECK_EQ(log.warnings({"collnet", "cannot go on"}).size(), 1);

  Group survivors(job, inOrder(2));
  exercise(survivors);
  survivors.closeOn(job.reducers());
  if (self.index() == 1) self.tell(0);
  if (self.index() == 0) self.hear(1);
}

}  // namespace

void addCollNetFaultScenarios(Scenarios& scenarios) {
  addForBothReducers(scenarios, "first-rank-dies", 3, Workers, reportsADeadRank<true>);
  addForBothReducers(scenarios, "last-rank-dies", 3, AnyProtocol, reportsADeadRank<false>);
  addForBothReducers(scenarios, "abort", 3, AnyMode, survivesAnAbortWithCallsInFlight);
  addForBothReducers(scenarios, "calls-differ", 3, Rdma, reportsCallsThatDiffer);
  addForBothReducers(scenarios, "nested-registrations", 2, AnyProtocol, sparesACallInsideADeregisteredRange);
  scenarios.push_back({"collnet/bad-calls", 2, Untouched, refusesBadCallsAndGoesOn});
}

}  // namespace weft::functional
