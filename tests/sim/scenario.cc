#include "sim/scenario.h"

#include <algorithm>
#include <numeric>

#include "link/setup.h"
#include "sim/fault_plan.h"
#include "sim/gpus.h"
#include "stripe/packed_stripe.h"

namespace weft::sim {
namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;

// Combinations that no provider has today, and size limits low enough to be met.
fabric::Traits drawMixedTraits(Random& random) {
  fabric::Traits traits = traitsOf(Provider::Tcp);
  traits.provider = "mixed";
  traits.cpuCopies = random.chance(0.6);
  traits.cheapEndpoints = random.chance(0.6);
  traits.hasImmediateData = random.chance(0.6);
  traits.providerPicksKeys = random.chance(0.3);
  traits.virtualAddresses = random.chance(0.5);
  traits.needsLocalRegion = random.chance(0.4);
  traits.needsChecksums = random.chance(0.5);
  traits.retransmitsAfter = random.oneOf({0ms, 0ms, 20ms, 300ms});
  traits.keyBytes = random.oneOf<size_t>({2, 4, 8});
  if (random.chance(0.25)) traits.maxBulkBytes = random.between(16 * kKiB, 100 * kKiB);
  if (random.chance(0.3)) traits.maxSendBytes = kKiB + link::kMaxHeaderBytes;
  return traits;
}

fabric::Traits drawTraits(Random& random, Protocol protocol) {
  if (random.chance(0.25)) return traitsOf(Provider::Tcp);
  if (random.chance(0.45)) return drawMixedTraits(random);
  for (;;) {
    fabric::Traits traits = traitsOf(kHardwareProviders[random.below(kHardwareProviders.size())], protocol);
    if (protocol == Protocol::Rdma || traits.hasTags) return traits;
  }
}

bool takesWorkers(const fabric::Traits& traits) {
  return traits.cpuCopies && traits.cheapEndpoints && !traits.providerPicksKeys;
}

Quirks drawQuirks(Random& random, const fabric::Traits& traits) {
  Quirks quirks;
  quirks.connects = traits.cheapEndpoints || traits.queuePerPeer || random.chance(0.5);
  quirks.movesOnlyWhenPolled = random.chance(0.5);
  quirks.sendsFinishEarly = random.chance(0.5);
  quirks.keysOutliveRegions = random.chance(0.5);
  quirks.reusesAddresses = random.chance(0.5);
  quirks.copiedAtOnceBytes = random.oneOf<size_t>({0, 64, 128, 4096});
  quirks.queueDepth = random.oneOf<size_t>({2, 16, 256, 256});
  quirks.carrierLagsBy = random.oneOf<Time>({0s, 0s, 5ms, 1s});
  if (random.chance(0.3)) quirks.givesUpAfter = random.spread(20ms, 2s);
  if (traits.cheapEndpoints && random.chance(0.5)) quirks.staysStuckFor = 100s;
  return quirks;
}

// Each hazard is absent from most runs, so that none hides what another would show.
Hazards drawHazards(Random& random) {
  const auto rate = [&](double present, size_t mostPerMille) {
    return random.chance(present) ? static_cast<double>(random.spread(1, mostPerMille)) / 1000 : 0;
  };
  return {.delay = rate(0.6, 500),
          .loss = rate(0.3, 100),
          .duplicate = rate(0.3, 200),
          .busyBurst = rate(0.3, 100),
          .shortPoll = rate(0.5, 800),
          .brokenConnection = rate(0.2, 30),
          .falseFailure = rate(0.2, 200),
          .refusedEndpoint = rate(0.1, 400),
          .refusedRegistration = rate(0.1, 300),
          .callerPause = rate(0.3, 30),
          .uncheckedWrite = rate(0.5, 900)};
}

// All hosts have plane 0, so that any two share a rail.
std::vector<NicPlan> drawNics(Random& random, size_t count, bool uneven) {
  std::vector<size_t> planes(std::min(count + random.below(2), fabric::kMaxMembers));
  std::iota(planes.begin(), planes.end(), 0);
  if (planes.size() > count) planes.erase(planes.begin() + static_cast<ptrdiff_t>(random.between(1, count)));
  random.shuffle(planes);

  std::vector<NicPlan> nics;
  for (const size_t plane : planes) {
    NicPlan& nic = nics.emplace_back(NicPlan{.plane = plane});
    if (!uneven) continue;
    nic.trueMbps = static_cast<uint32_t>(random.spread(100, 100'000));
    nic.reportedMbps = random.oneOf<uint32_t>({nic.trueMbps, 10'000});
    nic.delay = random.spread(1us, 2ms);
  }
  return nics;
}

std::vector<HostPlan> drawHosts(Random& random, const fabric::Traits& traits, const HostPlan& common) {
  std::vector<HostPlan> hosts(random.oneOf<size_t>({2, 2, 2, 3, 3, 4}), common);
  const size_t usualNics = random.oneOf<size_t>({1, 2, 2, 2, 3, 3, 4, 8});
  const bool uneven = random.chance(0.6);
  for (HostPlan& host : hosts) {
    host.nics = drawNics(random, random.chance(0.7) ? usualNics : random.spread(1, fabric::kMaxMembers), uneven);
    if (takesWorkers(traits) && random.chance(0.35)) host.workers = random.between(1, 3);
  }
  return hosts;
}

// Large messages dominate the cost of a run, so they come out of a budget.
size_t drawSize(Random& random, size_t eagerBytes, size_t& budget) {
  size_t bytes = random.spread(1, eagerBytes + 1);
  const size_t kind = random.below(10);
  if (kind == 0) bytes = 0;
  if (kind == 1) bytes = eagerBytes + random.below(2);
  if (kind >= 2 && kind <= 4) bytes = random.spread(eagerBytes + 1, eagerBytes + 16 * kKiB);
  if (kind == 5) bytes = random.spread(64 * kKiB, 1024 * kKiB);
  if (bytes > budget) bytes = random.below(2 * std::min(eagerBytes, kKiB) + 2);
  budget -= std::min(bytes, budget);
  return bytes;
}

std::vector<std::vector<MessagePlan>> drawGroups(Random& random, size_t eagerBytes, size_t budget) {
  const size_t widest = random.oneOf<size_t>({1, 1, 3, kMaxGroup});
  const bool distinctTags = random.chance(0.8);
  std::vector<int> tags{0, 1, 2, 3, 7, -1, 65'536, std::numeric_limits<int>::max()};
  tags.resize(random.between(widest, kMaxGroup));

  std::vector<std::vector<MessagePlan>> groups(random.spread(1, random.chance(0.05) ? 400 : 100 / widest));
  for (std::vector<MessagePlan>& group : groups) {
    random.shuffle(tags);
    group.resize(random.between(1, widest));
    for (size_t i = 0; i < group.size(); ++i) {
      const size_t bytes = drawSize(random, eagerBytes, budget);
      const size_t spare = random.chance(0.5) ? 0 : random.spread(1, 2 * std::min(eagerBytes, 4 * kKiB) + 1);
      group[i] = {tags[distinctTags ? i : random.below(tags.size())], bytes, bytes + spare};
    }
  }
  if (MessagePlan& oversize = groups[random.below(groups.size())].back(); oversize.bytes > 0 && random.chance(0.04)) {
    oversize.room = oversize.bytes - random.spread(1, oversize.bytes);
  }
  return groups;
}

CallerPlan drawCaller(Random& random, const Scenario& scenario, size_t groups, double quitting) {
  using enum CallerPlan::Registers;
  using enum CallerPlan::Ending;
  CallerPlan caller;
  caller.host = random.below(2) == 0 ? random.below(2) : random.below(scenario.hosts.size());
  caller.start = random.chance(0.7) ? 0s : random.upTo(scenario.healsAt / 2);
  caller.window = random.oneOf<size_t>({1, 2, 8, 8, kMaxReceives});
  caller.pace = random.chance(0.3) ? 0s : scenario.healsAt / static_cast<int64_t>(groups);
  caller.registers = random.oneOf({ItsBuffers, EachBuffer, AllHostMemory});
  if (random.chance(quitting)) {
    caller.ending = random.chance(0.8) ? Abort : Close;
    caller.quitsAfter = random.between(1, groups + 1);
    caller.quitsAt = caller.start + random.spread(10us, scenario.healsAt);
  }
  return caller;
}

std::vector<FlowPlan> drawFlows(Random& random, const Scenario& scenario) {
  std::vector<FlowPlan> flows(random.spread(1, 6));
  const size_t budget = random.spread(128 * kKiB, 4096 * kKiB) / flows.size();
  const double quitting = random.oneOf({0.0, 0.0, 0.15, 0.4});
  for (FlowPlan& flow : flows) {
    flow.groups = drawGroups(random, scenario.hosts[0].eagerBytes, budget);
    flow.sender = drawCaller(random, scenario, flow.groups.size(), quitting);
    flow.receiver = drawCaller(random, scenario, flow.groups.size(), quitting);
    if (flow.sender.host == flow.receiver.host && random.chance(0.8)) {
      flow.receiver.host = (flow.sender.host + 1) % scenario.hosts.size();
    }
  }
  return flows;
}

// At random times, few faults and aborts would hit a transfer that has partly landed.
void triggerFaultsOnLanding(Random& random, Scenario& scenario) {
  for (Fault& fault : scenario.faults) fault.waitsForLanding = random.chance(0.6);
  for (FlowPlan& flow : scenario.flows) {
    for (CallerPlan* caller : {&flow.sender, &flow.receiver}) {
      caller->waitsForLanding = caller->ending != CallerPlan::Ending::Finish && random.chance(0.7);
    }
  }
}

// Makes some comms connect around the time at which their peer times out.
void delaySomeFlows(Random& random, Scenario& scenario) {
  for (FlowPlan& flow : scenario.flows) {
    if (!random.chance(0.4)) continue;
    const Time delay = random.upTo(scenario.healsAt + 1s);
    for (CallerPlan* caller : {&flow.sender, &flow.receiver}) {
      caller->start += delay;
      caller->quitsAt += delay;
    }
  }
}

// Lanes that are dropped again and again, under many short writes, so that one recovery runs into the next.
void addRepeatedLaneFailures(Random& random, Scenario& scenario) {
  scenario.hazards.delay = 0.3;
  scenario.hazards.shortPoll = 0.5;
  scenario.hazards.falseFailure = random.oneOf({0.02, 0.1, 0.3});
  scenario.hazards.brokenConnection = random.oneOf({0.0, 0.03});
  scenario.healsAt = std::max<Time>(scenario.healsAt, 1s);
  for (HostPlan& host : scenario.hosts) host.workers = takesWorkers(scenario.traits) ? random.below(3) : 0;
  for (FlowPlan& flow : scenario.flows) {
    for (std::vector<MessagePlan>& group : flow.groups) {
      const size_t more = random.spread(1100, 40 * kKiB);
      group[0].bytes += more;
      group[0].room += more;
    }
  }
}

// Enough eager bytes, for a slow enough receiver, to use up the sender's credit.
void exhaustEagerCredit(Random& random, FlowPlan& flow) {
  flow.receiver.pace = 20ms;
  flow.sender.pace = 0s;
  size_t budget = 40;
  for (std::vector<MessagePlan>& group : flow.groups) {
    for (size_t i = 0; i < group.size() && budget > 0; ++i, --budget) {
      group[i].bytes = random.between(40 * kKiB, link::kMaxEagerBytes);
      group[i].room = group[i].bytes + random.oneOf<size_t>({0, 32 * kKiB});
    }
  }
}

// Messages of many stripes for each lane. They are costly, so a seed has at most two.
void addHugeMessages(Random& random, Scenario& scenario) {
  const size_t most = std::min(Arena::kMaxBlockBytes / 2, 512 * scenario.traits.maxBulkBytes);
  for (size_t left = random.between(1, 2); left > 0; --left) {
    FlowPlan& flow = scenario.flows[random.below(scenario.flows.size())];
    MessagePlan& message = flow.groups[random.below(flow.groups.size())].front();
    message.bytes = random.spread(2 * kMiB, most);
    message.room = message.bytes + random.oneOf({size_t{0}, message.bytes / 3});
  }
}

// Each end of a flow uses host memory only, one GPU only, or a mix of all, even within a group.
void useGpus(Random& random, Scenario& scenario) {
  scenario.traits.takesGpuMemory = true;
  for (HostPlan& host : scenario.hosts) {
    if (random.chance(0.1)) host.flushing = fabric::Flushing::ByDriver;
  }
  const auto drawGpu = [&](size_t style) {
    const size_t place = style > Gpus::kCount ? random.below(Gpus::kCount + 1) : style;
    return place < Gpus::kCount ? std::optional(static_cast<int>(place)) : std::nullopt;
  };
  for (FlowPlan& flow : scenario.flows) {
    const size_t sending = random.below(Gpus::kCount + 3);
    const size_t receiving = random.below(Gpus::kCount + 3);
    for (std::vector<MessagePlan>& group : flow.groups) {
      for (MessagePlan& message : group) {
        if (flow.sender.registers != CallerPlan::Registers::Nothing) message.sourceGpu = drawGpu(sending);
        message.targetGpu = drawGpu(receiving);
      }
    }
  }
}

void addSpecialCases(Random& random, Scenario& scenario) {
  const HostPlan common = scenario.hosts[0];
  if (random.chance(0.5)) triggerFaultsOnLanding(random, scenario);
  if (scenario.healsAt > 3s) delaySomeFlows(random, scenario);
  if (common.eagerBytes == link::kMaxEagerBytes && random.chance(0.1)) exhaustEagerCredit(random, scenario.flows[0]);
  scenario.quirks.workersLagBy = random.oneOf<Time>({0s, 100us, 10ms, 300ms});
  if (random.chance(0.1)) {
    scenario.quirks.endpointsToSpare = random.below(20);
    scenario.quirks.endpointsAtMost = scenario.quirks.endpointsToSpare + random.below(8);
  }
  if (common.protocol == Protocol::Rdma && random.chance(0.2)) addRepeatedLaneFailures(random, scenario);
  for (FlowPlan& flow : scenario.flows) {
    if (!scenario.traits.needsLocalRegion && random.chance(0.15))
      flow.sender.registers = CallerPlan::Registers::Nothing;
  }
  const bool hasWorkers =
      std::any_of(scenario.hosts.begin(), scenario.hosts.end(), [](const HostPlan& host) { return host.workers > 0; });
  const bool mayUseGpus =
      !hasWorkers && !scenario.traits.needsChecksums && common.eagerBytes <= scenario.traits.maxBulkBytes;
  if (mayUseGpus && random.chance(0.5)) useGpus(random, scenario);
  for (HostPlan& host : scenario.hosts) {
    host.driverFlushes = host.flushing == fabric::Flushing::ByDriver || random.chance(0.7);
  }
  for (FlowPlan& flow : scenario.flows) flow.receiver.pollsHostBuffers = random.chance(0.15);
  if (random.chance(0.04)) addHugeMessages(random, scenario);
}

}  // namespace

std::optional<size_t> Scenario::strandedHost() const {
  for (const Fault& fault : faults) {
    if (fault.lasts && fault.nic == Fault::kEveryNic) return fault.host;
  }
  return std::nullopt;
}

namespace {

// A host that has ended is known by its refusals only at an address that was seen to be its own. Behind a lasting cut
// there may be none, and then only the timeout tells.
bool mayHideAnEnd(const Scenario& scenario) {
  const auto ends = [](const Fault& fault) {
    return fault.kind == Fault::Kind::Kill || fault.kind == Fault::Kind::Exit;
  };
  return std::ranges::any_of(scenario.faults, ends) && std::ranges::any_of(scenario.faults, &Fault::lasts);
}

void drawPacking(Scenario& scenario) {
  using enum base::Packing;
  Random random(scenario.seed ^ 0x7061636b);  // a stream of its own, which the other draws do not depend on
  if (!stripe::canPack(scenario.traits)) return;
  for (HostPlan& host : scenario.hosts) host.packing = random.chance(0.8) ? Always : random.oneOf({Off, Auto, Auto});
  for (FlowPlan& flow : scenario.flows) flow.content = random.chance(0.9) ? Content::Floats : Content::Noise;
}

// A write is seldom misplaced within its buffer unless much is damaged, on every rail. A blank stripe that never lands
// goes unnoticed, so those are only for such runs.
void drawMisplacedWrites(Scenario& scenario) {
  Random random(scenario.seed ^ 0x626c616e);
  if (!scenario.traits.needsChecksums || scenario.hosts[0].protocol != Protocol::Rdma || !random.chance(0.15)) return;
  for (FlowPlan& flow : scenario.flows) {
    if (random.chance(0.6)) flow.content = Content::PartlyBlank;
  }
  scenario.faults.push_back({.kind = Fault::Kind::Corruption,
                             .host = scenario.flows[random.below(scenario.flows.size())].receiver.host,
                             .nic = Fault::kEveryNic,
                             .length = scenario.healsAt,
                             .aboveBytes = 10'000,
                             .chance = random.oneOf({0.2, 0.5})});
}

}  // namespace

Time Scenario::timeToGiveUp() const {
  constexpr Time kLeastForAGpu = 10s;
  const Time timeout = hosts[0].peerTimeout;
  if (strandedHost()) return traits.takesGpuMemory ? std::max(timeout, kLeastForAGpu) : timeout;
  return mayHideAnEnd(*this) ? timeout : 0s;
}

Scenario drawScenario(uint64_t seed) {
  using enum Layout;
  Random random(~seed);
  HostPlan common;
  common.protocol = random.chance(0.75) ? Protocol::Rdma : Protocol::SendRecv;
  common.peerTimeout = random.oneOf<Time>({0s, 3s, 60s, 60s});

  Scenario scenario;
  scenario.seed = seed;
  scenario.layout = random.oneOf({OneSubnet, SubnetPerRail, SubnetPerRail, RoutedPlanes, NoIp});
  if (scenario.layout == RoutedPlanes && common.peerTimeout == 3s)
    common.peerTimeout = 9s;  // the search for rails takes time
  scenario.traits = drawTraits(random, common.protocol);
  // A low eager limit gives many bulk messages for few bytes.
  common.eagerBytes =
      random.chance(0.5) ? shippedEagerBytes(scenario.traits) : random.oneOf<size_t>({0, 64, 256, 1000, 1024});
  scenario.quirks = drawQuirks(random, scenario.traits);
  scenario.hosts = drawHosts(random, scenario.traits, common);
  scenario.healsAt = random.spread(20ms, 2s);
  scenario.flows = drawFlows(random, scenario);
  if (random.chance(0.75)) scenario.hazards = drawHazards(random);
  scenario.faults.resize(random.oneOf<size_t>({0, 1, 1, 2, 3, 6}));
  for (Fault& fault : scenario.faults) fault = drawFault(random, scenario);
  for (const Fault& fault : scenario.faults) scenario.healsAt = std::max(scenario.healsAt, fault.start + fault.length);
  addSpecialCases(random, scenario);
  addLastingFaults(random, scenario);
  if (common.peerTimeout == 0s && mayHideAnEnd(scenario)) {
    for (HostPlan& host : scenario.hosts) host.peerTimeout = 60s;
  }
  drawIdleEnding(random, scenario);
  drawPacking(scenario);
  drawMisplacedWrites(scenario);
  return scenario;
}

}  // namespace weft::sim
