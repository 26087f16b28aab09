#include "sim/collnet/plan.h"

#include <algorithm>
#include <numeric>

#include "coll/shards.h"
#include "sim/fault_plan.h"
#include "sim/gpus.h"

namespace weft::sim {
namespace {

CallPlan drawCall(Random& random, uint32_t ranks, size_t mostBytes) {
  CallPlan call;
  Collective& collective = call.collective;
  collective.kind = random.oneOf({CollectiveKind::AllReduce, CollectiveKind::AllGather, CollectiveKind::ReduceScatter});
  if (collective.kind != CollectiveKind::AllGather) collective.type = DataType::Float32;
  const size_t width = widthOf(collective.type);
  const size_t elements = random.chance(0.03) ? 0 : random.spread(1, mostBytes / width);
  collective.windowBytes = elements * width;
  if (collective.kind != CollectiveKind::AllReduce) {
    const size_t perRank = random.spread(elements / ranks + 1, 2 * elements + 2);
    collective.bytesPerRank = perRank * width;
    collective.windowOffset = random.between(0, perRank * ranks - elements) * width;
  }
  call.inPlace = random.chance(0.5);
  return call;
}

std::vector<RankPlan> drawRanks(Random& random, size_t count, size_t calls, Time span) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (random.chance(0.3)) random.shuffle(numbers);
  std::vector<RankPlan> ranks;
  for (const uint32_t number : numbers) {
    RankPlan& rank = ranks.emplace_back();
    rank.rank = number;
    rank.start = random.chance(0.7) ? 0s : random.upTo(200ms);
    rank.inFlight = random.oneOf<size_t>({1, 8, 8, 64});
    rank.pace = random.chance(0.3) ? 0s : 2 * span / static_cast<int64_t>(calls);
    rank.registers = random.chance(0.9);
    rank.exits = random.chance(0.4);
  }
  RankPlan& culprit = ranks[random.below(count)];
  if (random.chance(0.08)) culprit.abortsAt = random.between(0, calls);
  if (count > 1 && random.chance(0.03)) culprit.differsAt = random.below(calls);
  return ranks;
}

// Most plans put every buffer on the GPU, as NCCL does. Those that put only outputs there can outlive an aggregator.
void drawGpuUse(Random& random, GroupPlan& plan) {
  const double inputChance = random.oneOf({0.0, 0.1, 1.0, 1.0});
  const double outputChance = random.oneOf({0.5, 1.0, 1.0});
  size_t arenaBytes = 0;
  for (CallPlan& call : plan.calls) {
    call.inputOnGpu = random.chance(inputChance);
    call.outputOnGpu = random.chance(outputChance);
    arenaBytes += 2 * (call.collective.windowBytes + 1 + Arena::kMaxGapBytes);
  }
  for (size_t host = 0; host < plan.ranks.size(); ++host) {
    if (random.chance(0.15)) continue;
    plan.ranks[host].gpu = static_cast<int>(random.below(Gpus::kCount));
    plan.scenario.hosts[host].extraMemoryBytes = arenaBytes;
  }
}

// Most of these losses wait until a shard is landing.
void drawAggregatorLosses(Random& random, GroupPlan& plan) {
  Scenario& scenario = plan.scenario;
  const Time timeout = scenario.hosts[0].peerTimeout;
  const double chance = random.oneOf({0.0, 0.5, 1.0, 1.0});
  for (size_t host = plan.ranks.size(); host < scenario.hosts.size(); ++host) {
    std::optional<AggregatorStop>& stop = plan.aggregatorStops.emplace_back();
    if (!random.chance(chance)) continue;
    Fault fault{.kind = Fault::Kind::Kill, .host = host, .start = random.upTo(scenario.healsAt)};
    if (random.chance(0.5)) {
      stop = {.at = fault.start, .drains = random.chance(0.7)};
      if (random.chance(0.7)) stop->restartsAfter = random.upTo(scenario.healsAt / 4);
      continue;
    }
    if (timeout > 0s && timeout < 10s && random.chance(0.5)) fault.kind = Fault::Kind::PowerOff;
    fault.length = scenario.healsAt - fault.start;
    fault.waitsForLanding = random.chance(0.6);
    scenario.faults.push_back(fault);
  }
}

}  // namespace

GroupPlan drawGroupPlan(uint64_t seed) {
  Random random(seed * 3 + 1);
  GroupPlan plan;
  const size_t ranks = random.oneOf<size_t>({1, 2, 2, 3, 3, 4, 5});
  const size_t hosts = ranks + random.oneOf<size_t>({0, 0, 1, 1, 2, 3});
  Scenario& scenario = plan.scenario = drawNetwork(random, seed, hosts);

  plan.calls.resize(random.spread(1, 200));
  const size_t mostBytes = random.spread(size_t{64} << 10, size_t{1} << 20) / plan.calls.size();
  for (CallPlan& call : plan.calls) call = drawCall(random, static_cast<uint32_t>(ranks), mostBytes);
  plan.ranks = drawRanks(random, ranks, plan.calls.size(), scenario.healsAt);
  plan.aggregatorBytes =
      random.spread(coll::slotBytes(static_cast<uint32_t>(ranks), coll::kMinShardLimit), size_t{64} << 20);
  plan.prefersBulk = random.chance(0.3);
  drawAggregatorLosses(random, plan);
  plan.ranks[random.below(ranks)].declines = random.chance(0.05);
  plan.socketResetChance = random.oneOf({0.0, 0.0, 0.02, 0.3});
  if (scenario.traits.takesGpuMemory) drawGpuUse(random, plan);
  return plan;
}

std::string describe(const GroupPlan& plan) {
  std::string text = describe(plan.scenario);
  text += base::format("{} calls; aggregators of {} bytes\n", plan.calls.size(), plan.aggregatorBytes);
  for (size_t host = 0; host < plan.ranks.size(); ++host) {
    const RankPlan& rank = plan.ranks[host];
    text += base::format("h{} is rank {}, with {} in flight{}{}{}{}\n", host, rank.rank, rank.inFlight,
                         rank.gpu ? ", a GPU" : "", rank.exits ? ", exits" : "", rank.abortsAt ? ", aborts" : "",
                         rank.differsAt ? ", differs" : "");
  }
  for (size_t index = 0; index < plan.aggregatorStops.size(); ++index) {
    const std::optional<AggregatorStop>& stop = plan.aggregatorStops[index];
    if (!stop) continue;
    text += base::format("the aggregator on h{} {} at {:g} s{}\n", plan.ranks.size() + index,
                         stop->drains ? "drains" : "ends", fabric::seconds(stop->at),
                         stop->restartsAfter ? ", and restarts" : "");
  }
  return text;
}

}  // namespace weft::sim
