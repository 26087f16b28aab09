#include <catch2/catch.hpp>
#include <map>

#include "sim/one_sided/simulation.h"

namespace weft::sim::one_sided {
namespace {

size_t warningsWith(const Rank& rank, std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(
      rank.host().warnings(), [&](const std::string& line) { return line.find(text) != std::string::npos; }));
}

bool hadErrors(const Simulation& simulation) { return std::ranges::any_of(simulation.ranks(), &Rank::hadError); }

TEST_CASE("the first one-sided seeds pass, and between them reach every way of going on and of ending") {
  constexpr uint64_t kSeeds = 150;
  std::map<std::string, size_t> reached;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    Simulation simulation(drawPlan(seed));
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    const World& world = simulation.cluster().world;
    reached["no error"] += hadErrors(simulation) ? 0 : 1;
    reached["a word was reset"] += simulation.windows().resets();
    reached["slots ran out"] += std::ranges::any_of(simulation.ranks(), &Rank::ranOutOfSlots) ? 1 : 0;
    for (const Mark mark : {Mark::FlushedByReading, Mark::CopiedToGpu, Mark::PackedStripeLanded, Mark::StripeDamaged,
                            Mark::WriteLandedAfterGivenUp, Mark::FaultLasted}) {
      reached[std::string(kMarkNames[static_cast<size_t>(mark)])] += world.reached(mark) ? 1 : 0;
    }
    for (const char* text : {"it has given up", "copy engine has failed", "cannot connect for one-sided"})
      reached[text] += simulation.warnedOf(text) ? 1 : 0;
  }
  CHECK(reached["no error"] > kSeeds / 2);
  for (const auto& entry : reached) {
    CAPTURE(entry.first);
    CHECK(entry.second > 0);
  }
}

// A network without faults, one window, and nothing to do yet.
Plan faultlessJob(size_t ranks, Placement placement) {
  Plan plan;
  plan.scenario.hosts.resize(ranks);
  if (placement == Placement::Direct) {
    plan.scenario.traits = traitsOf(Provider::Verbs);
    plan.scenario.traits.takesGpuMemory = true;
  }
  plan.ranks.resize(ranks);
  plan.windows.push_back({std::vector(ranks, placement)});
  return plan;
}

size_t addWord(Plan& plan, uint32_t rank, size_t window = 0) {
  plan.words.push_back({rank, window});
  return plan.words.size() - 1;
}

void addFault(Plan& plan, const Fault& fault) {
  plan.scenario.faults.push_back(fault);
  plan.scenario.healsAt = std::max(plan.scenario.healsAt, fault.start + fault.length);
}

TEST_CASE("a signal that shows before a NIC's write is flushed is caught") {
  Plan plan = faultlessJob(2, Placement::Direct);
  plan.transfers.push_back({.other = 1, .bytes = 3000, .word = addWord(plan, 1)});
  CHECK_THAT(Simulation(plan).run(), Catch::Equals(""));
  plan.scenario.quirks.readsFlushNothing = true;
  CHECK_THAT(Simulation(plan).run(), Catch::Contains("unflushed"));
}

TEST_CASE("an abort is noticed even if the message that says so is withdrawn") {
  Plan plan = faultlessJob(2, Placement::Staged);
  for (HostPlan& host : plan.scenario.hosts) host.eagerBytes = 0;
  plan.ranks[0].engineFailsAt = 0;
  plan.transfers.push_back({.other = 1, .bytes = 100, .notBefore = 100ms});
  plan.transfers.push_back({.caller = 1, .other = 1, .notBefore = 3s});
  addFault(plan, {.kind = Fault::Kind::Stop, .host = 1, .start = 50ms, .length = 1s});
  Simulation simulation(plan);
  simulation.cluster().world.runFor(2s);
  CHECK(simulation.ranks()[1].hadError());
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

TEST_CASE("what was done still shows if its rank then closes a group that has failed with a third") {
  Plan plan = faultlessJob(3, Placement::Host);
  plan.transfers.push_back({.other = 1, .bytes = 100, .word = addWord(plan, 1), .notBefore = 200ms});
  for (uint32_t rank = 0; rank < 3; ++rank) plan.transfers.push_back({.caller = rank, .other = rank, .notBefore = 5s});
  plan.ranks[1].abortsAfter = 1s;
  addFault(plan, {.kind = Fault::Kind::Stop, .host = 1, .start = 100ms, .length = 2s});
  addFault(plan, {.kind = Fault::Kind::Kill, .host = 2, .start = 300ms});
  Simulation simulation(plan);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.windows().signalsShown() == 1);
}

TEST_CASE("a group that waits for a slot notices that another group's copy has failed") {
  Plan plan = faultlessJob(3, Placement::Staged);
  plan.groups = 2;
  for (uint32_t other = 1; other < 3; ++other) {
    plan.transfers.push_back({.other = other, .bytes = 20 * plan.bodyBytes, .notBefore = 200ms});
    addFault(plan, {.kind = Fault::Kind::Stop, .host = other, .start = 100ms, .length = 1s});
  }
  plan.transfers.push_back({.group = 1, .bytes = 1, .notBefore = 400ms});
  for (uint32_t rank = 0; rank < 3; ++rank) plan.transfers.push_back({.caller = rank, .other = rank, .notBefore = 5s});
  plan.ranks[0].engineFailsAt = 2 * rma::Staging::kLargeSlots;  // after a copy and a mark for each
  for (RankPlan& rank : plan.ranks) rank.abortsAfter = 3s;
  Simulation simulation(plan);
  simulation.cluster().world.runFor(2s);
  CHECK(simulation.ranks()[0].failedGroups() == 2);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

TEST_CASE("a rank that dies before it has joined fails the others' connect without a timeout") {
  Plan plan = faultlessJob(2, Placement::Host);
  plan.ranks[1].start = 10s;
  addFault(plan, {.kind = Fault::Kind::Kill, .host = 1, .start = 500ms});
  Simulation simulation(plan);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.warnedOf("rank 1 has left before it had joined"));
}

TEST_CASE("a rank that is late fails the others' collective calls at the timeout") {
  const bool joins = GENERATE(false, true);
  Plan plan = faultlessJob(2, Placement::Host);
  plan.timeout = 1s;
  plan.windows.push_back({plan.windows[0].placements, 500ms});
  addFault(plan, {.kind = Fault::Kind::Stop, .host = 1, .start = joins ? 300ms : 0ms, .length = 3s});
  Simulation simulation(plan);
  simulation.excuseAllErrors();
  simulation.cluster().world.runFor(900ms);
  CHECK_FALSE(hadErrors(simulation));
  simulation.cluster().world.runFor(700ms);
  CHECK(warningsWith(simulation.ranks()[0], joins ? "has not registered its part" : "rank 1 has not joined") > 0);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
}

TEST_CASE("two puts to one place in host memory do not spoil each other's checksums or unpacking") {
  Plan plan = faultlessJob(2, Placement::Host);
  plan.bodyBytes = size_t{256} << 10;
  const base::Packing packing = GENERATE(base::Packing::Off, base::Packing::Always);
  for (HostPlan& host : plan.scenario.hosts) {
    host.nics = {{.plane = 0}, {.plane = 1}};
    host.packing = packing;
  }
  plan.transfers.assign(20, {.kind = TransferPlan::Kind::PutTwice, .other = 1, .bytes = 100'000});
  CHECK_THAT(Simulation(plan).run(), Catch::Equals(""));
}

TEST_CASE("a window may be deregistered once a get from it is done, though the reply is not confirmed yet") {
  Plan plan = faultlessJob(2, GENERATE(Placement::Host, Placement::Staged, Placement::Direct));
  plan.windows.push_back(plan.windows[0]);
  plan.transfers.push_back(
      {.kind = TransferPlan::Kind::Get, .other = 1, .bytes = 3000, .othersWindow = 1, .notBefore = 200ms});
  for (uint32_t rank = 0; rank < 2; ++rank) plan.transfers.push_back({.caller = rank, .other = rank, .notBefore = 2s});
  addFault(plan, {.kind = Fault::Kind::InboundCut, .host = 1, .start = 200ms, .length = 1s, .waitsForLanding = true});
  size_t deregisteredMeanwhile = 0;
  for (plan.scenario.seed = 0; plan.scenario.seed < 8; ++plan.scenario.seed) {
    CAPTURE(plan.scenario.seed);
    Simulation simulation(plan);
    simulation.cluster().world.runFor(1s);
    deregisteredMeanwhile += simulation.ranks()[1].hasDeregistered(1) ? 1 : 0;
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    CHECK_FALSE(hadErrors(simulation));
  }
  CHECK(deregisteredMeanwhile > 0);
}

TEST_CASE("a window may be deregistered while a signal for it waits for a slow GPU") {
  Plan plan = faultlessJob(2, Placement::Staged);
  plan.windows.push_back({.placements = {Placement::Host, Placement::Host}, .awaitsSignals = false});
  plan.ranks[1].engineDelay = 1s;
  for (int round = 0; round < 10; ++round)
    plan.transfers.push_back({.other = 1, .bytes = 100, .word = addWord(plan, 1, 1)});
  plan.transfers.push_back({.caller = 1, .other = 1, .callersWindow = 1, .notBefore = 100ms});
  Simulation simulation(plan);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK_FALSE(hadErrors(simulation));
}

TEST_CASE("a rank may close right after a registration, though another has not taken its announcement yet") {
  Plan plan = faultlessJob(2, Placement::Host);
  for (HostPlan& host : plan.scenario.hosts) host.eagerBytes = 0;
  plan.windows.push_back({plan.windows[0].placements, 500ms});
  addFault(plan, {.kind = Fault::Kind::Stop, .host = 0, .start = 400ms, .length = 200ms});
  addFault(plan, {.kind = Fault::Kind::Stop, .host = 1, .start = 550ms, .length = 2s});
  CHECK_THAT(Simulation(plan).run(), Catch::Equals(""));
}

TEST_CASE("a failed allocation fails one-sided operations, and leaves no rank waiting and nothing behind") {
  Plan plan = faultlessJob(2, Placement::Staged);
  plan.windows.push_back({{Placement::Host, Placement::Host}});
  for (HostPlan& host : plan.scenario.hosts) host.peerTimeout = 3s;
  for (size_t window = 0; window < 2; ++window) {
    plan.transfers.push_back({.other = 1, .bytes = 6000, .othersWindow = window, .word = addWord(plan, 1, window)});
    plan.transfers.push_back(
        {.kind = TransferPlan::Kind::GetAndFlush, .other = 1, .bytes = 100, .callersWindow = window});
  }
  size_t failures = 0;
  for (size_t spared = 0;; ++spared) {
    CAPTURE(spared);
    Simulation simulation(plan);
    simulation.excuseAllErrors();
    Allocations::failFrom = Allocations::byTransport + spared;
    Allocations::failUntil = Allocations::failFrom + 1;
    simulation.cluster().world.runUntil([&] { return std::ranges::all_of(simulation.ranks(), &Rank::done); }, 10s);
    Allocations::failUntil = 0;
    const bool reached = Allocations::byTransport > Allocations::failFrom;
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    if (!reached) break;
    failures += hadErrors(simulation) ? 1U : 0U;
  }
  CHECK(failures > 10);
}

}  // namespace
}  // namespace weft::sim::one_sided
