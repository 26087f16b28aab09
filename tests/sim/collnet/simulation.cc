#include "sim/collnet/simulation.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "sim/end_checks.h"

namespace weft::sim {
namespace {

// On a healed network: a caller's longest pause, a timeout for each aggregator, and time to notice.
constexpr Time kGroupTimeout = 90s;
constexpr const char* kToken = "open sesame";

}  // namespace

GroupSimulation::AggregatorProcess::AggregatorProcess(GroupSimulation& simulation, Host& host)
    : listener(simulation.sockets_.open(host.index(), true)),
      server({simulation.entropy_->next() | 1, {kToken}, simulation.plan_.aggregatorBytes}, *listener,
             simulation.clock_, *simulation.entropy_),
      thread(server.addThread(host.transport())) {}

GroupSimulation::GroupSimulation(GroupPlan plan, bool tracing)
    : plan_(std::move(plan)),
      cluster_(plan_.scenario, tracing),
      faultInjector_(cluster_, plan_.scenario, [](size_t) {}) {
  if (!world_.failure().empty()) return;
  std::vector<coll::CollHandle> handles;
  for (Host& host : cluster_.hosts) {
    if (host.index() < plan_.ranks.size()) {
      handles.push_back(ranks_.emplace_back(world_, host, plan_).handle());
    } else {
      serve(aggregators_.emplace_back(Aggregator{host, plan_.aggregatorStops[aggregators_.size()]}));
    }
  }
  for (Rank& rank : ranks_)
    rank.begin(setupFor(rank.host()), handles,
               [this, &rank](const RankError& error) { errorCheck_.check(rank, error); });
}

coll::Setup GroupSimulation::setupFor(Host& host) {
  coll::Setup setup;
  setup.transport = &host.transport();
  setup.clock = &clock_;
  setup.openBootstrap = [this, &host] { return sockets_.open(host.index(), false); };
  setup.join.takesGpuMemory = plan_.scenario.traits.takesGpuMemory;
  if (setup.join.takesGpuMemory && aggregators_.empty()) setup.join.mode = base::CollNetMode::Embedded;
  if (plan_.ranks[host.index()].declines) setup.join.mode = base::CollNetMode::Off;
  setup.join.aggregators = static_cast<uint16_t>(aggregators_.size());
  setup.join.prefersBulk = plan_.prefersBulk;
  for (const Aggregator& aggregator : aggregators_)
    setup.aggregators.push_back(AggregatorSockets::addressOf(aggregator.host.index()));
  world_.random().shuffle(setup.aggregators);
  setup.tokens = [] { return coll::Tokens{kToken}; };
  setup.entropy = entropy_;
  setup.groupId = world_.random().next();
  return setup;
}

void GroupSimulation::serve(Aggregator& aggregator) {
  Host& host = aggregator.host;
  if (!host.alive()) return;
  const bool moved = host.running() && host.call([&] { return step(aggregator); });
  aggregator.wait = moved ? world_.random().spread(1us, 100us) : std::min<Time>(2 * aggregator.wait, 8ms);
  world_.after(aggregator.wait, [this, &aggregator] { serve(aggregator); });
}

bool GroupSimulation::step(Aggregator& aggregator) {
  auto& [host, stop, startsAt, process, wait, record] = aggregator;
  if (startsAt && world_.now() >= *startsAt) {
    startsAt.reset();
    process = std::make_unique<AggregatorProcess>(*this, host);
  }
  if (!process) return false;
  if (stop && world_.now() >= stop->at && !std::exchange(process->draining, true)) {
    record.wasStopped = true;
    process->server.drain();
  }
  if (process->draining && (!stop->drains || process->server.drained()) && !std::exchange(process->stopping, true)) {
    record.droppedGroups = process->server.load().groups > 0;
    process->server.stop();
  }
  const bool admitted = !process->stopping && process->server.admit();
  const bool moved = process->thread.progress() || admitted;
  world_.check(process->server.load().memoryBytes <= plan_.aggregatorBytes, "h{} holds more memory than it may",
               host.index());
  if (!process->thread.stopped()) return moved;
  world_.record("the aggregator on h{} ends", host.index());
  if (stop->restartsAfter) {
    startsAt = world_.now() + *stop->restartsAfter;
    process.reset();
    stop.reset();
  } else {
    host.kill();
  }
  return moved;
}

const std::string& GroupSimulation::run() {
  awaitRanks();
  errorCheck_.checkAtEnd();
  awaitRelease();
  if (plan_.scenario.endsIdle) checkNothingPilesUp(cluster_, plan_.scenario.healsAt);
  checkRailWarnings(cluster_, faultInjector_);
  tearDown();
  return world_.failure();
}

void GroupSimulation::awaitRanks() {
  const auto allDone = [&] { return std::all_of(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::done)); };
  const auto steps = [&] {
    size_t sum = 0;
    for (const Rank& rank : ranks_) sum += rank.steps();
    return sum;
  };
  world_.runUntil(allDone, plan_.scenario.healsAt);
  while (world_.failure().empty() && !allDone()) {
    const size_t before = steps();
    world_.check(world_.runUntil(allDone, kGroupTimeout + plan_.scenario.timeToGiveUp()) || steps() != before,
                 "hang: no rank has moved");
  }
}

void GroupSimulation::awaitRelease() {
  const auto isEmpty = [](Aggregator& aggregator) {
    Host& host = aggregator.host;
    return !host.alive() || host.call([&] {
      return (!aggregator.process || aggregator.process->server.load().groups == 0) && !host.transport().inUse();
    });
  };
  const auto allReleased = [&] {
    return std::all_of(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::holdsNothing)) &&
           std::all_of(aggregators_.begin(), aggregators_.end(), isEmpty);
  };
  const Time deadline = std::max(world_.now(), plan_.scenario.healsAt) + kGroupTimeout + plan_.scenario.timeToGiveUp();
  while (world_.failure().empty() && !allReleased()) {
    world_.runFor(50ms);
    world_.check(world_.now() < deadline, "a rank or an aggregator still holds the group after all comms closed");
  }
  world_.runFor(world_.random().spread(1ms, 300ms));
}

void GroupSimulation::tearDown() {
  if (std::exchange(tornDown_, true)) return;
  for (Rank& rank : ranks_) rank.tearDown();
  for (const Aggregator& aggregator : aggregators_) {
    stats::CollNet counts;
    if (aggregator.process) aggregator.process->server.measure(counts);
    bytesReduced_.push_back(counts.finished.bytes);
  }
  while (!aggregators_.empty()) aggregators_.back().host.call([&] { aggregators_.pop_back(); });
  for (Host& host : cluster_.hosts) {
    world_.check(!host.call([&] { return host.transport().inUse(); }), "h{} leaked a comm", host.index());
  }
}

}  // namespace weft::sim
