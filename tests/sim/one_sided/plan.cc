#include "sim/one_sided/plan.h"

#include <algorithm>

#include "sim/arena.h"
#include "sim/fault_plan.h"

namespace weft::sim::one_sided {
namespace {

std::vector<WindowPlan> drawWindows(Random& random, const Scenario& scenario) {
  using enum Placement;
  const Placement onGpu = scenario.traits.takesGpuMemory ? Direct : Staged;
  const auto drawPlacement = [&] { return random.oneOf({Host, Staged, onGpu, onGpu}); };
  const Placement usual = drawPlacement();
  const double mixing = random.oneOf({0.0, 0.3, 1.0});
  std::vector<WindowPlan> windows(random.between(1, 4));
  for (WindowPlan& window : windows) {
    for (size_t rank = 0; rank < scenario.hosts.size(); ++rank)
      window.placements.push_back(random.chance(mixing) ? drawPlacement() : usual);
    window.signalsAreNeverReset = random.chance(0.4);
    if (&window == &windows.front()) continue;
    if (random.chance(0.4)) window.notBefore = random.upTo(scenario.healsAt);
    window.awaitsSignals = random.chance(0.7);
  }
  return windows;
}

// Mostly one that other senders and groups use too.
size_t drawWord(Random& random, Plan& plan, uint32_t rank, std::vector<size_t>& signalsLeft) {
  for (size_t word = 0; word < plan.words.size(); ++word) {
    if (plan.words[word].rank != rank || signalsLeft[word] == 0 || random.chance(0.4)) continue;
    --signalsLeft[word];
    return word;
  }
  WordPlan& word = plan.words.emplace_back(WordPlan{rank, random.below(plan.windows.size())});
  const WindowPlan& window = plan.windows[word.window];
  const bool isReset = window.awaitsSignals && !window.signalsAreNeverReset;
  if (isReset) word.signalsInARound = random.spread(1, WordPlan::kMostInARound);
  signalsLeft.push_back(isReset ? SIZE_MAX : WordPlan::kMostInARound - 1);
  return plan.words.size() - 1;
}

// Large bodies dominate the cost of a run, and so do many, so they come out of a budget.
void drawTransfers(Random& random, Plan& plan) {
  using enum TransferPlan::Kind;
  const size_t ranks = plan.ranks.size();
  size_t budget = std::min(random.spread(size_t{256} << 10, size_t{4} << 20), 600 * plan.bodyBytes);
  const size_t mostBytes = plan.bodyBytes * random.oneOf<size_t>({1, 4, 40});
  const double gets = random.oneOf({0.0, 0.2, 0.2, 0.9});
  const double signals = random.oneOf({0.1, 0.5, 1.0});
  const double pauses = random.oneOf({0.0, 0.05, 1.0});
  const double sameWindows = random.oneOf({0.0, 0.9});
  const bool hasHub = random.chance(0.3);
  const size_t hub = hasHub ? random.below(ranks) : 0;
  const bool hubCalls = random.chance(0.5);
  std::vector<size_t> signalsLeft;
  Time at{};
  plan.transfers.resize(random.chance(0.2) ? random.below(10) : random.spread(20, 400));
  for (TransferPlan& transfer : plan.transfers) {
    transfer.kind = random.chance(gets) ? random.oneOf({Get, GetAndFlush}) : random.chance(0.1) ? PutTwice : Put;
    transfer.group = random.below(plan.groups);
    transfer.caller = static_cast<uint32_t>(hasHub && hubCalls ? hub : random.below(ranks));
    transfer.other = static_cast<uint32_t>(hasHub && !hubCalls ? hub : random.below(ranks));
    transfer.bytes = random.chance(0.15) ? 0 : random.spread(1, random.chance(0.5) ? mostBytes : 64);
    if (random.chance(0.05)) transfer.bytes = plan.bodyBytes + random.below(2);
    if (transfer.bytes > budget) transfer.bytes = random.below(16);
    budget -= std::min(budget, transfer.bytes);
    if (random.chance(0.1)) transfer.parts = random.spread(1, 40);
    if (!random.chance(sameWindows)) transfer.callersWindow = random.below(plan.windows.size());
    if (!random.chance(sameWindows)) transfer.othersWindow = random.below(plan.windows.size());
    if (!transfer.isGet() && random.chance(signals))
      transfer.word = drawWord(random, plan, transfer.other, signalsLeft);
    if (random.chance(pauses)) {
      const auto pausesInAll = static_cast<int64_t>(pauses * static_cast<double>(plan.transfers.size())) + 1;
      at += random.upTo(2 * plan.scenario.healsAt / pausesInAll);
    }
    transfer.notBefore = at;
  }
}

std::vector<RankPlan> drawRanks(Random& random, size_t count) {
  std::vector<RankPlan> ranks(count);
  for (RankPlan& rank : ranks) {
    rank.start = random.chance(0.7) ? 0s : random.upTo(200ms);
    rank.inFlight = random.oneOf<size_t>({1, 8, 64, 4096, 4096});
    rank.callsProgress = random.chance(0.8);
    rank.opensContexts = random.chance(0.7);
    rank.exits = random.chance(0.4);
    rank.engineDelay = random.oneOf<Time>({1us, 20us, 300us, 3ms});
    rank.abortsAfter = random.oneOf<Time>({0s, 10ms, 1s});
  }
  if (random.chance(0.1)) {
    RankPlan& culprit = ranks[random.below(count)];
    culprit.abortsAt = random.spread(0, 100);
  }
  if (random.chance(0.06)) {
    RankPlan& culprit = ranks[random.below(count)];
    culprit.engineFailsAt = random.spread(0, 300);
  }
  return ranks;
}

// At random times, few faults would hit a body that has partly landed.
void addFaultOnLanding(Random& random, Scenario& scenario) {
  using enum Fault::Kind;
  Fault fault{.kind = random.oneOf({LoudCut, SilentCut, OutboundCut, InboundCut}), .waitsForLanding = true};
  if (scenario.traits.needsChecksums && random.chance(0.5)) fault.kind = Corruption;
  fault.host = random.below(scenario.hosts.size());
  fault.nic = fault.isGray() ? Fault::kEveryNic : random.below(scenario.hosts[fault.host].nics.size());
  fault.start = random.chance(0.5) ? 0s : random.upTo(scenario.healsAt / 2);
  fault.length = random.upTo(1500ms);
  if (fault.isGray()) {
    fault.aboveBytes = 1500;
    fault.chance = 0.2;
  }
  scenario.faults.push_back(fault);
  scenario.healsAt = std::max(scenario.healsAt, fault.start + fault.length);
}

}  // namespace

Plan drawPlan(uint64_t seed) {
  Random random(seed * 5 + 2);
  Plan plan;
  const size_t ranks = random.oneOf<size_t>({2, 2, 3, 3, 4, 5});
  Scenario& scenario = plan.scenario = drawNetwork(random, seed, ranks);
  const bool hasLastingFault = std::ranges::any_of(scenario.faults, &Fault::lasts);
  plan.groups = random.oneOf<size_t>({1, 1, 2, 3});
  plan.bodyBytes = random.oneOf<size_t>({32, 256, 4096, 4096, 40'000, 100'000, size_t{256} << 10});
  plan.ranks = drawRanks(random, ranks);
  // Behind such a fault only the peer timeout may tell that a process has ended.
  for (RankPlan& rank : plan.ranks) rank.exits = rank.exits && !hasLastingFault;
  for (HostPlan& host : scenario.hosts) {
    if (hasLastingFault && host.peerTimeout == 0s) host.peerTimeout = 60s;
  }
  plan.windows = drawWindows(random, scenario);
  drawTransfers(random, plan);
  if (random.chance(0.5)) addFaultOnLanding(random, scenario);
  return plan;
}

Plan complete(Plan plan) {
  const auto ranks = static_cast<uint32_t>(plan.ranks.size());
  for (uint32_t other = 0; other < ranks; ++other) {
    plan.words.push_back({.rank = other});
    for (size_t group = 0; group < plan.groups; ++group) {
      for (uint32_t caller = 0; caller < ranks; ++caller)
        plan.transfers.push_back({.group = group, .caller = caller, .other = other, .word = plan.words.size() - 1});
    }
  }
  for (const WordPlan& word : plan.words)
    plan.scenario.hosts[word.rank].extraMemoryBytes += 2 * sizeof(uint64_t) + Arena::kMaxGapBytes;
  for (const TransferPlan& transfer : plan.transfers) {
    for (const uint32_t rank : {transfer.caller, transfer.other})
      plan.scenario.hosts[rank].extraMemoryBytes += transfer.bytes + Arena::kMaxGapBytes;
  }
  return plan;
}

std::string describe(const Plan& plan) {
  std::string text = describe(plan.scenario);
  text += base::format("{} groups, {} transfers, {} signal words, bodies of {} bytes\n", plan.groups,
                       plan.transfers.size(), plan.words.size(), plan.bodyBytes);
  for (size_t index = 0; index < plan.windows.size(); ++index) {
    const WindowPlan& window = plan.windows[index];
    text += base::format("w{} is", index);
    for (const Placement placement : window.placements)
      text += placement == Placement::Host ? " host" : placement == Placement::Staged ? " staged" : " direct";
    text += base::format("{}{}\n", window.signalsAreNeverReset ? ", never reset" : "",
                         window.awaitsSignals ? "" : ", not awaited");
  }
  for (size_t index = 0; index < plan.ranks.size(); ++index) {
    const RankPlan& rank = plan.ranks[index];
    text += base::format("h{} has {} in flight{}{}{}{}\n", index, rank.inFlight,
                         rank.callsProgress ? "" : ", only tests", rank.exits ? ", exits" : "",
                         rank.abortsAt ? ", aborts" : "", rank.engineFailsAt ? ", loses its copy engine" : "");
  }
  return text;
}

}  // namespace weft::sim::one_sided
