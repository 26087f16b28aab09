#include "sim/collnet/simulation.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace weft::sim {
namespace {

// On a healed network: a caller's longest pause, a timeout for each aggregator, and time to notice.
constexpr Time kPatienceForGroups = 90s;
constexpr Time kLingerAtStop = 500ms;
constexpr const char* kToken = "open sesame";

}  // namespace

GroupSimulation::Aggregator::Aggregator(Host& machine, Doors& doors, fabric::Clock& clock, uint64_t memoryBytes)
    : host(machine),
      door(doors.open(machine.index(), true)),
      station(machine.transport(), clock),
      desk({machine.index(), kToken, memoryBytes}, *door, clock, {&station}) {}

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
      serve(aggregators_.emplace_back(host, doors_, clock_, plan_.aggregatorBytes));
    }
  }
  for (Rank& rank : ranks_)
    rank.begin(setupFor(rank.host()), handles, [this, &rank](bool formed) { onError(rank, formed); });
}

coll::Setup GroupSimulation::setupFor(Host& host) {
  coll::Setup setup;
  setup.transport = &host.transport();
  setup.clock = &clock_;
  setup.openDialler = [this, &host] { return doors_.open(host.index(), false); };
  if (plan_.ranks[host.index()].declines) setup.wishes.mode = base::CollNetMode::Off;
  setup.wishes.knowsAggregators = !aggregators_.empty();
  setup.wishes.prefersBulk = plan_.prefersBulk;
  for (const Aggregator& aggregator : aggregators_) setup.aggregators.push_back(Doors::siteOf(aggregator.host.index()));
  world_.random().shuffle(setup.aggregators);
  setup.token = kToken;
  setup.groupId = world_.random().next();
  return setup;
}

void GroupSimulation::serve(Aggregator& aggregator) {
  Host& host = aggregator.host;
  if (!host.alive()) return;
  const auto step = [&] {
    const std::optional<Time> stopsAt = plan_.aggregatorStops[host.index() - plan_.ranks.size()];
    if (!aggregator.stoppedAt && stopsAt && world_.now() >= *stopsAt) {
      aggregator.stoppedAt = world_.now();
      aggregator.station.stop();
    }
    const bool knocked = !aggregator.stoppedAt && aggregator.desk.advance();
    const bool moved = aggregator.station.advance() || knocked;
    const coll::Station::Load load = aggregator.station.load();
    world_.check(load.memoryBytes <= plan_.aggregatorBytes, "h{} holds more memory than it may", host.index());
    if (aggregator.stoppedAt && (load.groups == 0 || world_.now() - *aggregator.stoppedAt > kLingerAtStop)) host.kill();
    return moved;
  };
  const bool moved = host.running() && host.call(step);
  aggregator.wait = moved ? world_.random().spread(1us, 100us) : std::min<Time>(2 * aggregator.wait, 8ms);
  world_.after(aggregator.wait, [this, &aggregator] { serve(aggregator); });
}

void GroupSimulation::onError(const Rank& rank, bool formed) {
  if (ranksExcuse(formed)) return;
  const Host& host = rank.host();
  const bool declined = std::any_of(plan_.ranks.begin(), plan_.ranks.end(), std::mem_fn(&RankPlan::declines));
  const bool toldWhy = host.warnings().back().find("WEFT_COLLNET=off") != std::string::npos;
  world_.check(!formed && (declined ? toldWhy : aggregatorsExcuseConnect()), "h{} failed with no excuse: {}",
               host.index(), host.warnings().back());
  world_.check(std::none_of(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::formed)),
               "h{} heard another verdict than the others", host.index());
}

// Lines between ranks are also made late, when the last aggregator is lost.
bool GroupSimulation::ranksExcuse(bool formed) {
  for (const Rank& rank : ranks_) {
    if (rank.spoiled()) return true;
    for (const Rank& other : ranks_) {
      const size_t from = rank.host().index();
      const size_t to = other.host().index();
      const bool connecting = (!formed || !aggregators_.empty()) && other.host().alive();
      if (connecting ? faultInjector_.excusesFailedConnect(from, to) : faultInjector_.excusesFailure(from, to))
        return true;
    }
  }
  return false;
}

bool GroupSimulation::aggregatorsExcuseConnect() {
  const auto outOfReach = [&](const Aggregator& aggregator) {
    const auto cutOff = [&](const Rank& rank) {
      const size_t from = rank.host().index();
      return faultInjector_.excusesFailure(from, aggregator.host.index()) ||
             (rank.host().alive() && faultInjector_.excusesFailedConnect(from, aggregator.host.index()));
    };
    // Ranks wait less for an aggregator than for a peer, and finding a rail can take most of that.
    const bool slowed = plan_.scenario.healsAt > 3s ||
                        (plan_.scenario.layout == Layout::RoutedPlanes && !plan_.scenario.faults.empty());
    return aggregator.stoppedAt || slowed || std::any_of(ranks_.begin(), ranks_.end(), cutOff);
  };
  return !aggregators_.empty() && std::all_of(aggregators_.begin(), aggregators_.end(), outOfReach);
}

const std::string& GroupSimulation::run() {
  awaitRanks();
  awaitRest();
  tearDown();
  return world_.failure();
}

void GroupSimulation::awaitRanks() {
  const auto allOver = [&] { return std::all_of(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::over)); };
  const auto steps = [&] {
    size_t sum = 0;
    for (const Rank& rank : ranks_) sum += rank.steps();
    return sum;
  };
  world_.runUntil(allOver, plan_.scenario.healsAt);
  while (world_.failure().empty() && !allOver()) {
    const size_t before = steps();
    world_.check(world_.runUntil(allOver, kPatienceForGroups) || steps() != before, "hang: no rank has moved");
  }
}

void GroupSimulation::awaitRest() {
  const auto isEmpty = [](Aggregator& aggregator) {
    Host& host = aggregator.host;
    return !host.alive() ||
           host.call([&] { return aggregator.station.load().groups == 0 && !host.transport().inUse(); });
  };
  const auto atRest = [&] {
    return std::all_of(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::atRest)) &&
           std::all_of(aggregators_.begin(), aggregators_.end(), isEmpty);
  };
  const Time deadline = std::max(world_.now(), plan_.scenario.healsAt) + kPatienceForGroups;
  while (world_.failure().empty() && !atRest()) {
    world_.runFor(50ms);
    world_.check(world_.now() < deadline, "a rank or an aggregator still holds the group after all comms closed");
  }
  world_.runFor(world_.random().spread(1ms, 300ms));
}

void GroupSimulation::tearDown() {
  if (std::exchange(tornDown_, true)) return;
  for (Rank& rank : ranks_) rank.tearDown();
  while (!aggregators_.empty()) aggregators_.back().host.call([&] { aggregators_.pop_back(); });
  for (Host& host : cluster_.hosts) {
    world_.check(!host.call([&] { return host.transport().inUse(); }), "h{} leaked a comm", host.index());
  }
}

}  // namespace weft::sim
