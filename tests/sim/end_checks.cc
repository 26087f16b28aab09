#include "sim/end_checks.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "link/setup.h"

namespace weft::sim {
namespace {

constexpr Time kTimeToCleanUp = 15s;

size_t endpointsNeeded(Cluster& cluster, const Host& host) {
  const fabric::Traits& traits = cluster.wire.traits();
  // A NIC receives control packets on one and may send them from another. Lanes may share two, and GPUs take two.
  size_t count = host.plan().nics.size() * (2 + (traits.cheapEndpoints ? 0 : 2) + (traits.takesGpuMemory ? 2 : 0));
  for (const size_t peer : cluster.wire.peersOf(host.index())) {
    const HostPlan& other = cluster.hosts[peer].plan();
    const size_t rails = std::max(host.plan().nics.size(), other.nics.size());
    const size_t threads = link::laneThreads(std::max(host.plan().workers, other.workers));
    const size_t lanes = rails * ((threads + rails - 1) / rails);
    count += traits.cheapEndpoints ? 2 * rails + 2 * lanes : rails;  // for heartbeats and probes, and each way
  }
  return count;
}

}  // namespace

void checkNothingPilesUp(Cluster& cluster, Time healsAt) {
  World& world = cluster.world;
  const Time idleSince = std::max(world.now(), healsAt);
  world.runFor(idleSince + kTimeToCleanUp - world.now());
  for (const EndpointState& endpoint : cluster.wire.endpoints()) {
    const size_t host = endpoint.link->host;
    for (const EndpointState::HeldReceive& held : endpoint.held) {
      // Probes of a rail that is still faulty may take further receives, which get as long.
      const bool excused =
          held.since > idleSince || !cluster.hosts[held.fromHost].alive() || !cluster.wire.traits().cheapEndpoints;
      world.check(excused, "t{} from h{} still holds a receive of e{} at h{}", held.transfer, held.fromHost,
                  endpoint.id, host);
    }
  }
  for (const Host& host : cluster.hosts) {
    const size_t open = cluster.wire.openEndpoints(host.index());
    const size_t needed = endpointsNeeded(cluster, host);
    world.check(open <= needed, "h{} keeps {} endpoints, and needs at most {}", host.index(), open, needed);
  }
  world.mark(Mark::EndedIdle);
}

std::optional<RailWarning> parseRailWarning(std::string_view line) {
  constexpr std::string_view kToPeer = " to peer host";
  constexpr std::array kFaults{"has stopped answering",
                               "has lost carrier",
                               "passes only small packets",
                               "is slow",
                               "loses packets",
                               "corrupts packets",
                               "flaps"};
  const size_t at = line.find(kToPeer);
  const auto isReported = [&](const char* fault) { return line.find(fault, at) != std::string_view::npos; };
  if (!line.starts_with("rail ") || std::none_of(kFaults.begin(), kFaults.end(), isReported)) return std::nullopt;
  RailWarning warning;
  const char* end = std::from_chars(line.data() + at + kToPeer.size(), line.data() + line.size(), warning.peer).ptr;
  warning.rail.assign(line.data(), end);
  return warning;
}

void checkRailWarnings(Cluster& cluster, FaultInjector& faultInjector) {
  const auto allowed = static_cast<size_t>(2 * (1 + cluster.world.now() / 1min));
  for (const Host& host : cluster.hosts) {
    std::map<std::string, size_t> counts;
    for (const std::string& line : host.warnings()) {
      const std::optional<RailWarning> warning = parseRailWarning(line);
      if (!warning) continue;
      // A peer that was given up starts afresh when it connects again.
      const size_t lives = faultInjector.excusesFailedConnect(host.index(), warning->peer) ? 3 : 1;
      const size_t count = ++counts[warning->rail];
      cluster.world.check(count <= allowed * lives, "h{} warned {} times of {}", host.index(), count, warning->rail);
    }
  }
}

}  // namespace weft::sim
