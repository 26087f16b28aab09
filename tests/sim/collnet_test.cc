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
  for (uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    GroupPlan plan = drawGroupPlan(seed);
    if (seed % 20 == 1) plan.ranks.back().abortsAt = (plan.calls.size() + 1) / 2;
    if (seed % 20 == 2 && plan.ranks.size() > 1) plan.ranks.back().differsAt = 0;
    GroupSimulation simulation(plan);
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    for (auto& [text, count] : reached) count += warnedOf(simulation, text) ? 1 : 0;
  }
  for (const auto& entry : reached) {
    CAPTURE(entry.first);
    CHECK(entry.second > 0);
  }
}

}  // namespace
}  // namespace weft::sim
