#include "sim/one_sided/simulation.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "sim/end_checks.h"

namespace weft::sim::one_sided {
namespace {

// On a healed network: the longest pause of a caller, the longest back-off of a connection, and time to notice.
constexpr Time kLongestWait = 15s;

constexpr std::string_view kFailedConnect = "cannot connect for one-sided operations: ";
constexpr std::string_view kFailedWindow = "cannot register a window ";
constexpr std::string_view kFailedRank = "one-sided operations with rank ";

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool tellsOfAnError(std::string_view warning) {
  return warning.starts_with(kFailedConnect) || warning.starts_with(kFailedWindow) || warning.starts_with(kFailedRank);
}

}  // namespace

Simulation::Simulation(const Plan& plan, bool tracing)
    : plan_(complete(plan)),
      cluster_(plan_.scenario, tracing),
      faultInjector_(cluster_, plan_.scenario, [](size_t) {}),
      warningsChecked_(plan_.ranks.size()) {
  if (!world_.failure().empty()) return;
  for (Host& host : cluster_.hosts) ranks_.emplace_back(world_, host, plan_, windows_);
  for (Rank& rank : ranks_) rank.begin(ranks_, clock_, [this](Rank& failed) { checkError(failed); });
  abortThoseLeftWaiting();
}

const std::string& Simulation::run() {
  awaitRanks();
  world_.runFor(world_.random().spread(1ms, 300ms));
  if (plan_.scenario.endsIdle) checkNothingPilesUp(cluster_, plan_.scenario.healsAt);
  checkRailWarnings(cluster_, faultInjector_);
  checkChecksums();
  tearDown();
  return world_.failure();
}

bool Simulation::warnedOf(std::string_view text) const {
  return std::ranges::any_of(cluster_.hosts, [&](const Host& host) {
    return std::ranges::any_of(host.warnings(), [&](const std::string& line) { return has(line, text); });
  });
}

void Simulation::checkError(Rank& rank) {
  if (excusesAllErrors_) return;
  const size_t index = rank.host().index();
  const std::vector<std::string>& warnings = rank.host().warnings();
  world_.check(std::ranges::any_of(warnings, tellsOfAnError), "h{} got an error without a warning", index);
  for (size_t& next = warningsChecked_[index]; next < warnings.size(); ++next) {
    const std::string& warning = warnings[next];
    world_.check(!tellsOfAnError(warning) || isExcused(index, warning), "h{} failed with no excuse: {}", index,
                 warning);
  }
}

// A fault somewhere is not enough: a warning that names a rank must name one that the fault touched.
bool Simulation::isExcused(size_t rank, std::string_view warning) {
  if (has(warning, "breaks the protocol")) return false;
  if (has(warning, "copy engine")) return ranks_[rank].engine().error().has_value();
  const bool connects = warning.starts_with(kFailedConnect);
  bool namesARank = false;
  for (size_t other = 0; other < ranks_.size(); ++other) {
    if (has(warning, base::format("rank {} has failed to;", other))) return cluster_.hosts[other].refusals() > 0;
    if (!has(warning, base::format("rank {} ", other)) && !has(warning, base::format("rank {};", other))) continue;
    if (mayFail(rank, other, connects)) return true;
    namesARank = true;
  }
  if (namesARank) return false;
  if (!connects || has(warning, "cannot register")) return cluster_.hosts[rank].refusals() > 0;
  return std::ranges::any_of(ranks_, [&](const Rank& other) { return mayFail(rank, other.host().index(), true); });
}

bool Simulation::mayFail(size_t rank, size_t other, bool connects) {
  for (const size_t end : {rank, other}) {
    const Rank& suspect = ranks_[end];
    if (suspect.conduct().aborts || suspect.conduct().exitedUndrained || suspect.engine().error()) return true;
    // It gives up a group that has failed, even if it has finished with it. It closes a failed connect at once.
    if (suspect.hadError() && end == other && other != rank && (connects || suspect.conduct().leftFailed)) return true;
    const bool usesNicsForItsGpu = plan_.scenario.traits.takesGpuMemory && !connects;
    if (usesNicsForItsGpu && (suspect.host().refusals() > 0 || faultInjector_.excusesFailedFlush(end) ||
                              faultInjector_.excusesFailedCopy(end))) {
      return true;
    }
  }
  if (!connects) return faultInjector_.excusesFailure(rank, other);
  return faultInjector_.excusesFailedConnect(rank, other) || faultInjector_.excusesFailedConnect(other, rank);
}

// A rank that aborts with nothing unfinished looks like one that is done, so its peers' launcher must end them. Of any
// other end they must learn by themselves.
void Simulation::abortThoseLeftWaiting() {
  const auto leftQuietly = [](const Rank& rank) {
    return rank.conduct().hasLeft && rank.conduct().aborts && !rank.conduct().leftFailed;
  };
  if (std::ranges::none_of(ranks_, leftQuietly)) return world_.after(20ms, [this] { abortThoseLeftWaiting(); });
  for (Rank& rank : ranks_) rank.abortAfter(world_.random().upTo(500ms));
}

void Simulation::awaitRanks() {
  const auto allDone = [&] { return std::ranges::all_of(ranks_, &Rank::done); };
  const auto steps = [&] {
    size_t sum = windows_.signalsShown();
    for (const Rank& rank : ranks_) sum += rank.steps() + rank.engine().operationsRun();
    return sum;
  };
  Time lastStart = plan_.scenario.healsAt;
  for (const TransferPlan& transfer : plan_.transfers) lastStart = std::max(lastStart, transfer.notBefore);
  world_.runUntil(allDone, lastStart);
  const Time limit = kLongestWait + plan_.scenario.timeToGiveUp();
  while (world_.failure().empty() && !allDone()) {
    const size_t before = steps();
    if (world_.runUntil(allDone, limit) || steps() != before) continue;
    std::vector<std::string> waits;
    for (const Rank& rank : ranks_) {
      if (!rank.done()) waits.push_back(rank.describe());
    }
    world_.check(false, "hang: {}", base::join(waits, "; "));
  }
}

// Bytes that change while they are checked would put the blame on a sound rail.
void Simulation::checkChecksums() {
  const auto corrupts = [](const Fault& fault) { return fault.kind == Fault::Kind::Corruption; };
  world_.check(std::ranges::any_of(plan_.scenario.faults, corrupts) || !warnedOf("corrupts packets"),
               "a checksum failed, though nothing was damaged");
}

void Simulation::tearDown() {
  if (std::exchange(tornDown_, true)) return;
  for (Rank& rank : ranks_) {
    Host& host = rank.host();
    rank.tearDown();
    world_.check(!host.call([&] { return host.transport().inUse(); }), "h{} leaked a comm", host.index());
    world_.check(host.userRegions() == 0, "h{} keeps deregistered memory registered", host.index());
  }
  for (Host& host : cluster_.hosts) host.tearDown();  // while the pinned memory is still there
}

}  // namespace weft::sim::one_sided
