#include "sim/fault_plan.h"

#include <algorithm>

#include "sim/network.h"

namespace weft::sim {
namespace {

Fault::Kind drawCutKind(Random& random) {
  using enum Fault::Kind;
  return random.oneOf({LoudCut, SilentCut, OutboundCut, InboundCut});
}

Fault::Kind drawGrayKind(Random& random, const fabric::Traits& traits) {
  using enum Fault::Kind;
  if (traits.needsChecksums && random.chance(0.35)) return Corruption;
  // Elsewhere nothing but the provider can replace a connection.
  if (traits.cheapEndpoints && random.chance(0.25)) return DyingConnections;
  return random.oneOf({SmallMtu, SmallMtu, Loss, Slowness, Slowness, Flapping, LoudFlapping});
}

Fault drawFaultOfKind(Random& random, const Scenario& scenario, Fault::Kind kind) {
  using enum Fault::Kind;
  using enum Fault::Direction;
  Fault fault{.kind = kind, .host = random.below(scenario.hosts.size())};
  fault.nic = random.below(scenario.hosts[fault.host].nics.size());
  fault.start = random.chance(0.12) ? 0s : random.upTo(scenario.healsAt);
  if (!fault.isGray()) return fault;

  // It shows only under traffic, and most flows are soon over.
  if (random.chance(0.5)) fault.start = 0s;
  if (kind == Flapping || kind == LoudFlapping) {
    fault.period = random.spread(20ms, 2s);
  } else {
    fault.direction = random.oneOf({Both, Both, Outbound, Inbound});
  }
  if (kind == SmallMtu) fault.aboveBytes = random.oneOf<size_t>({576, 1280, 1500, 4096, 9000});
  if (kind == Corruption) fault.aboveBytes = random.oneOf<size_t>({0, 0, 576, 1500});
  if (kind == DyingConnections) fault.aboveBytes = random.oneOf<size_t>({256, 576, 1500});
  if (kind == Corruption || kind == DyingConnections) fault.chance = random.oneOf({0.02, 0.2, 0.5, 1.0});
  if (kind == Loss) fault.chance = random.oneOf({0.01, 0.05, 0.3});
  if (kind == Slowness) fault.slowdown = random.between(10, 100);
  return fault;
}

Fault drawLastingFault(Random& random, const Scenario& scenario, Fault::Kind kind) {
  Fault fault = drawFaultOfKind(random, scenario, kind);
  fault.waitsForLanding = random.chance(0.3);
  fault.lasts = true;
  return fault;
}

bool everyPairKeepsASoundRail(const Scenario& scenario) {
  World world(0, false);
  Network network(world, scenario);
  for (const Fault& fault : scenario.faults) {
    if (fault.lasts) network.fabricLinks(fault.host)[fault.nic]->grayFaults.push_back(fault);
  }
  for (size_t host = 0; host < scenario.hosts.size(); ++host) {
    for (size_t other = 0; other <= host; ++other) {
      if (!network.someRailIsSound(host, other)) return false;
    }
  }
  return true;
}

void addFaultOfEveryNic(Random& random, Scenario& scenario) {
  const bool corrupts = scenario.traits.needsChecksums && random.chance(0.5);
  Fault fault = drawLastingFault(random, scenario, corrupts ? Fault::Kind::Corruption : Fault::Kind::SmallMtu);
  fault.chance = 1;
  fault.nic = Fault::kEveryNic;
  scenario.faults.push_back(fault);
}

}  // namespace

Fault drawFault(Random& random, const Scenario& scenario) {
  using enum Fault::Kind;
  const Time timeout = scenario.hosts[0].peerTimeout;
  const bool timesOutSoon = timeout > 0s && timeout < 10s;
  Fault::Kind kind = random.chance(0.5) ? drawCutKind(random) : drawGrayKind(random, scenario.traits);
  if (random.chance(0.25)) {
    kind = random.oneOf({Outage, Outage, BootstrapReset, BootstrapBlackout, Stop, Kill, PowerOff, Exit});
  }
  Fault fault = drawFaultOfKind(random, scenario, kind == PowerOff && !timesOutSoon ? Stop : kind);
  fault.length = random.chance(0.5) ? random.spread(1ms, 1s) : random.upTo(1500ms);
  if (fault.isGray() && random.chance(0.25)) fault.nic = Fault::kEveryNic;
  if (timesOutSoon && random.chance(0.2)) fault.length += timeout;
  return fault;
}

void addLastingFaults(Random& random, Scenario& scenario) {
  // A long timeout is costly to wait for.
  const Time timeout = scenario.hosts[0].peerTimeout;
  if (timeout > 0s && random.chance(timeout < 10s ? 0.06 : 0.003)) return addFaultOfEveryNic(random, scenario);

  for (size_t tries = random.chance(0.3) ? random.spread(1, 6) : 0; tries > 0; --tries) {
    const Fault::Kind kind = random.chance(0.25) ? drawCutKind(random) : drawGrayKind(random, scenario.traits);
    scenario.faults.push_back(drawLastingFault(random, scenario, kind));
    if (everyPairKeepsASoundRail(scenario)) {
      // Otherwise only the NIC that wrote to a GPU could flush it.
      scenario.hosts[scenario.faults.back().host].driverFlushes = true;
    } else {
      scenario.faults.pop_back();
    }
  }
}

void drawIdleEnding(Random& random, Scenario& scenario) {
  const bool mayHoldReceives = std::any_of(scenario.faults.begin(), scenario.faults.end(), [](const Fault& fault) {
    return fault.kind == Fault::Kind::SmallMtu || fault.kind == Fault::Kind::DyingConnections;
  });
  scenario.endsIdle = random.chance(mayHoldReceives && scenario.traits.cheapEndpoints ? 0.5 : 0.03);
}

Scenario drawNetwork(Random& random, uint64_t seed, size_t hosts) {
  Scenario scenario = drawScenario(seed);
  scenario.flows.clear();
  const std::vector<HostPlan> kinds = scenario.hosts;
  scenario.hosts.clear();
  for (size_t host = 0; host < hosts; ++host) scenario.hosts.push_back(kinds[host % kinds.size()]);
  std::erase_if(scenario.faults, [](const Fault& fault) { return fault.lasts; });
  for (Fault& fault : scenario.faults) {
    fault.host = random.below(hosts);
    fault.nic = random.below(scenario.hosts[fault.host].nics.size());
    if (fault.kind == Fault::Kind::Exit) fault.kind = Fault::Kind::Kill;
  }
  addLastingFaults(random, scenario);
  drawIdleEnding(random, scenario);
  if (random.chance(0.8)) scenario.hazards.refusedEndpoint = scenario.hazards.refusedRegistration = 0;
  return scenario;
}

}  // namespace weft::sim
