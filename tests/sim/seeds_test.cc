// The seeded runs: that they pass, that they repeat, and that they reach what they should.
#include <algorithm>
#include <catch2/catch.hpp>
#include <map>

#include "sim/simulation.h"

namespace weft::sim {
namespace {

uint64_t traceHashOf(uint64_t seed) {
  Simulation simulation(drawScenario(seed));
  simulation.run();
  return simulation.cluster().world.traceHash();
}

TEST_CASE("the first seeds pass, and between them reach every rare situation") {
  MarkCounts reached{};
  for (uint64_t seed = 0; seed < 600 || (seed < 3000 && std::ranges::count(reached, 0U) > 0); ++seed) {
    CAPTURE(seed);
    Simulation simulation(drawScenario(seed));
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    simulation.cluster().world.countMarksIn(reached);
  }
  for (size_t mark = 0; mark < reached.size(); ++mark) {
    CAPTURE(kMarkNames[mark]);
    CHECK(reached[mark] > 0);
  }
}

TEST_CASE("seeds draw every provider on each of its protocols, and often with the shipped eager limit") {
  constexpr size_t kSeeds = 2000;
  std::map<std::pair<std::string, Protocol>, size_t> withShippedLimit;
  size_t shipped = 0;
  size_t onHardware = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const Scenario scenario = drawScenario(seed);
    if (!scenario.traits.cpuCopies) ++onHardware;
    if (scenario.hosts[0].eagerBytes != shippedEagerBytes(scenario.traits)) continue;
    ++shipped;
    ++withShippedLimit[{scenario.traits.provider, scenario.hosts[0].protocol}];
  }
  CHECK(shipped > kSeeds / 3);
  CHECK(onHardware > kSeeds / 3);
  std::vector providers(kHardwareProviders.begin(), kHardwareProviders.end());
  providers.push_back(Provider::Tcp);
  for (const Provider provider : providers) {
    for (const Protocol protocol : {Protocol::Rdma, Protocol::SendRecv}) {
      const fabric::Traits traits = traitsOf(provider, protocol);
      CAPTURE(traits.provider, protocol);
      if (protocol == Protocol::Rdma || traits.hasTags) CHECK(withShippedLimit[{traits.provider, protocol}] >= 10);
    }
  }
}

TEST_CASE("a seed gives the same trace every time, and another seed a different one") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    const uint64_t hash = traceHashOf(seed);
    CHECK(traceHashOf(seed + 1) != hash);
    CHECK(traceHashOf(seed) == hash);
  }
}

}  // namespace
}  // namespace weft::sim
