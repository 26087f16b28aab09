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

// Two ranks and one aggregator on a network without faults, with 50 all-reduces over about a second.
GroupPlan faultlessGroup() {
  GroupPlan plan;
  plan.scenario.hosts.resize(3);
  plan.ranks.resize(2);
  plan.ranks[1].rank = 1;
  for (RankPlan& rank : plan.ranks) rank.pace = 40ms;
  plan.calls.assign(50, {{.type = DataType::Float32, .windowBytes = 4096}});
  plan.aggregatorBytes = size_t{16} << 20;
  plan.aggregatorStops.resize(1);
  return plan;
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
