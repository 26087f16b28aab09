#include <catch2/catch.hpp>
#include <map>

#include "sim/collnet/simulation.h"

namespace weft::sim {
namespace {

bool warnedOf(const GroupSimulation& simulation, std::string_view text) {
  return std::any_of(simulation.ranks().begin(), simulation.ranks().end(), [&](const Rank& rank) {
    const std::vector<std::string>& lines = rank.host().warnings();
    return std::any_of(lines.begin(), lines.end(), [&](auto& line) { return line.find(text) != std::string::npos; });
  });
}

TEST_CASE("the first CollNet seeds pass, and between them reach every way of going on and of ending") {
  std::map<std::string, size_t> reached{{"goes on with 1 aggregator", 0},
                                        {"goes on with embedded reducers", 0},
                                        {"it was told to stop", 0},
                                        {"no aggregator serves every rank", 0},
                                        {"WEFT_COLLNET=off", 0},
                                        {"calls differ", 0},
                                        {"it is aborting", 0},
                                        {"is lost", 0}};
  size_t finishedOnGpu = 0;
  MarkCounts marks{};
  for (uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    GroupPlan plan = drawGroupPlan(seed);
    if (seed % 20 == 1) plan.ranks.back().abortsAt = (plan.calls.size() + 1) / 2;
    if (seed % 20 == 2 && plan.ranks.size() > 1) plan.ranks.back().differsAt = 0;
    GroupSimulation simulation(plan);
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    for (auto& [text, count] : reached) count += warnedOf(simulation, text) ? 1 : 0;
    finishedOnGpu += simulation.ranks().front().finishedOnGpu();
    simulation.cluster().world.countMarksIn(marks);
  }
  for (const Mark mark :
       {Mark::TransferSlowed, Mark::LinkFlapped, Mark::PacketDamaged, Mark::FaultLasted, Mark::EndedIdle}) {
    CAPTURE(kMarkNames[static_cast<size_t>(mark)]);
    CHECK(marks[static_cast<size_t>(mark)] > 0);
  }
  CHECK(finishedOnGpu > 0);
  for (const auto& entry : reached) {
    CAPTURE(entry.first);
    CHECK(entry.second > 0);
  }
}

// Two ranks on a network without faults, with 50 all-reduces over about a second.
GroupPlan faultlessGroup(size_t aggregators = 1) {
  GroupPlan plan;
  plan.scenario.hosts.resize(2 + aggregators);
  plan.ranks.resize(2);
  plan.ranks[1].rank = 1;
  for (RankPlan& rank : plan.ranks) rank.pace = 40ms;
  plan.calls.assign(50, {{.type = DataType::Float32, .windowBytes = 4096}});
  plan.aggregatorBytes = size_t{16} << 20;
  plan.aggregatorStops.resize(aggregators);
  return plan;
}

void putOnGpus(GroupPlan& plan) {
  plan.scenario.traits = traitsOf(Provider::Verbs);
  plan.scenario.traits.takesGpuMemory = true;
  for (size_t host = 0; host < plan.ranks.size(); ++host) {
    plan.ranks[host].gpu = 0;
    for (CallPlan& call : plan.calls) {
      call.inputOnGpu = call.outputOnGpu = true;
      plan.scenario.hosts[host].extraMemoryBytes += 2 * (call.collective.windowBytes + 1 + Arena::kMaxGapBytes);
    }
  }
}

// The simulation checks every bit of every result.
void checkAllCallsFinish(GroupSimulation& simulation, const GroupPlan& plan) {
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  for (const Rank& rank : simulation.ranks()) CHECK(rank.finished() == plan.calls.size());
}

bool movesTo(GroupSimulation& simulation, const std::string& reducers, Time within) {
  const auto hasMoved = [&](Rank& rank) { return rank.reducers() == reducers; };
  for (const Time end = simulation.cluster().world.now() + within; simulation.cluster().world.now() < end;) {
    simulation.cluster().world.runFor(20ms);
    if (std::ranges::all_of(simulation.ranks(), hasMoved)) return true;
  }
  return false;
}

TEST_CASE("a running group takes up an aggregator that restarts, also after it has fallen to embedded reducers") {
  const size_t aggregators = GENERATE(1U, 2U);
  GroupPlan plan = faultlessGroup(aggregators);
  for (RankPlan& rank : plan.ranks) rank.pace = 400ms;
  plan.aggregatorStops[0] = {.at = 1s, .drains = GENERATE(false, true), .restartsAfter = 2s};
  GroupSimulation simulation(plan);
  CHECK(movesTo(simulation, aggregators == 1 ? "embedded reducers" : "1 aggregator", 3s));
  CHECK(!movesTo(simulation, aggregators == 1 ? "1 aggregator" : "2 aggregators", 1s));
  CHECK(movesTo(simulation, aggregators == 1 ? "1 aggregator" : "2 aggregators", 3s));
  checkAllCallsFinish(simulation, plan);
  CHECK(simulation.bytesReducedBy(0) > 0);
}

TEST_CASE("aggregators that are told to stop drain first, so that even calls on GPU memory go on") {
  GroupPlan plan = faultlessGroup(2);
  plan.scenario.seed = GENERATE(range(0U, 4U));
  plan.calls.assign(40, {{.type = DataType::Float32, .windowBytes = 40'000}});
  plan.ranks[0].pace = 0s;  // so it always has shards in flight
  putOnGpus(plan);
  plan.aggregatorStops = {AggregatorStop{.at = 250ms}, AggregatorStop{.at = 500ms}};
  GroupSimulation simulation(plan);
  checkAllCallsFinish(simulation, plan);
  CHECK(warnedOf(simulation, "told to stop). The group goes on with embedded reducers"));
}

TEST_CASE("an idle group on GPU memory outlives an aggregator, even if it calls before the loss is known") {
  GroupPlan plan = faultlessGroup(2);
  plan.calls.assign(8, {{.type = DataType::Float32, .windowBytes = 40'000}});
  plan.calls[4].notBefore = 2s;
  putOnGpus(plan);
  for (HostPlan& host : plan.scenario.hosts) host.peerTimeout = 3s;
  plan.scenario.healsAt = 3s;
  plan.scenario.faults.push_back({.kind = GENERATE(Fault::Kind::Kill, Fault::Kind::PowerOff),
                                  .host = 2,
                                  .start = GENERATE(Time(1s), Time(1999ms))});
  GroupSimulation simulation(plan);
  checkAllCallsFinish(simulation, plan);
  CHECK(warnedOf(simulation, "goes on with 1 aggregator"));
}

TEST_CASE("a slow aggregator gets a smaller share") {
  constexpr uint32_t kUsualMbps = 16;
  const uint32_t slowMbps = GENERATE(16U, 8U, 2U);
  GroupPlan plan = faultlessGroup(3);
  plan.calls.assign(80, {{.type = DataType::Float32, .windowBytes = 96 * 1024}});
  plan.aggregatorBytes = size_t{2} << 20;  // for small shards, of which there are then enough
  for (RankPlan& rank : plan.ranks) rank.pace = 0s;
  for (size_t host = 2; host < 5; ++host)
    plan.scenario.hosts[host].nics[0].trueMbps = host == 4 ? slowMbps : kUsualMbps;
  GroupSimulation simulation(plan);
  checkAllCallsFinish(simulation, plan);
  const double share =
      static_cast<double>(simulation.bytesReducedBy(2)) / static_cast<double>(simulation.bytesReducedBy(0));
  CAPTURE(slowMbps);
  CHECK(share == Approx(static_cast<double>(slowMbps) / kUsualMbps).margin(0.15));
}

TEST_CASE("a group keeps a living aggregator whose TCP sockets are reset") {
  GroupPlan plan = faultlessGroup();
  plan.socketResetChance = 0.5;
  GroupSimulation simulation(plan);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.socketResets() > 0);
  CHECK(!warnedOf(simulation, "aggregator"));
}

TEST_CASE("a group notices a killed aggregator within a second, even after its sockets were reset") {
  GroupPlan plan = faultlessGroup();
  plan.socketResetChance = 0.5;
  plan.scenario.healsAt = 1s;
  plan.scenario.faults.push_back({.kind = Fault::Kind::Kill, .host = 2, .start = 500ms});
  GroupSimulation simulation(plan);
  CHECK(simulation.cluster().world.runUntil([&] { return warnedOf(simulation, "lost the aggregator"); }, 1s));
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(warnedOf(simulation, "goes on with embedded reducers"));
}

// The reducer's End is then a bulk message, whose completion can be read after the news that its comm has closed.
TEST_CASE("ranks learn why a reducer ended, even if the reason is longer than the eager limit") {
  GroupPlan plan = faultlessGroup();
  plan.scenario.seed = GENERATE(range(0U, 20U));
  for (HostPlan& host : plan.scenario.hosts) {
    host.eagerBytes = 64;
    host.workers = 2;
  }
  plan.scenario.quirks.workersLagBy = 10ms;
  plan.ranks[1].differsAt = 1;
  GroupSimulation simulation(plan);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(warnedOf(simulation, "calls differ"));
}

TEST_CASE("a rank that leaves early excuses only errors that name it") {
  const auto complaintAbout = [](const std::string& cause) {
    GroupPlan plan = faultlessGroup();
    plan.ranks[1].abortsAt = 0;
    GroupSimulation simulation(plan);
    REQUIRE_THAT(simulation.run(), Catch::Equals(""));
    simulation.errorCheck().check(simulation.ranks()[0],
                                  {RankError::From::Collective, Status::RemoteError, "cannot go on: " + cause});
    return simulation.cluster().world.failure();
  };
  CHECK_THAT(complaintAbout("rank 1 has closed its communicator"), Catch::Equals(""));
  CHECK_THAT(complaintAbout("rank 0 sent a malformed shard"), Catch::Contains("no excuse"));
  CHECK_THAT(complaintAbout("the ranks' calls differ"), Catch::Contains("no excuse"));
}

}  // namespace
}  // namespace weft::sim
