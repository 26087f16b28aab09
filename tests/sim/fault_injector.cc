#include "sim/fault_injector.h"

#include <algorithm>

namespace weft::sim {
namespace {

constexpr Time kLinger = 500ms;

}  // namespace

FaultInjector::FaultInjector(Cluster& cluster, const Scenario& scenario, std::function<void(size_t)> quit)
    : cluster_(cluster),
      world_(cluster.world),
      quit_(std::move(quit)),
      hosts_(cluster.hosts.size()),
      pairs_(hosts_.size() * hosts_.size()),
      timeToFindPath_(scenario.layout == Layout::RoutedPlanes ? 6s : 1500ms) {
  cluster_.wire.hazards() = scenario.hazards;
  world_.after(scenario.healsAt, [this] {
    world_.record("the hazards end");
    cluster_.wire.hazards() = {};
  });
  for (const Fault& fault : scenario.faults) {
    world_.after(fault.start, [this, fault] {
      fault.waitsForLanding ? cluster_.wire.triggerOnLanding(fault.host, [this, fault] { begin(fault); })
                            : begin(fault);
    });
  }
}

void FaultInjector::begin(const Fault& fault) {
  const Time left = fault.start + fault.length - world_.now();
  if (left < 0s && !fault.lasts) return;
  apply(fault, 1);
  if (fault.kind == Fault::Kind::Flapping || fault.kind == Fault::Kind::LoudFlapping) flap(fault);
  if (fault.lasts) {
    world_.mark(fault.nic == Fault::kEveryNic ? Mark::HostStranded : Mark::FaultLasted);
  } else {
    world_.after(left, [this, fault] { apply(fault, -1); });
  }
}

void FaultInjector::flap(const Fault& fault) {
  const Time left = fault.lasts ? fault.period : fault.start + fault.length - world_.now();
  const Fault::Kind kind = fault.kind == Fault::Kind::LoudFlapping ? Fault::Kind::LoudCut : Fault::Kind::SilentCut;
  begin({kind, fault.host, fault.nic, world_.now(), std::min(fault.period / 2, left)});
  if (left < fault.period) return;
  world_.after(fault.period, [this, fault] {
    world_.mark(Mark::LinkFlapped);
    flap(fault);
  });
}

// `count` is 1 when the fault begins and -1 when it ends.
void FaultInjector::apply(const Fault& fault, int count) {
  using enum Fault::Kind;
  account();
  Host& host = cluster_.hosts[fault.host];
  const bool begins = count > 0;
  ++changes_;
  if (begins) world_.record("a fault begins at h{} nic{}", fault.host, fault.nic);
  if (!begins) world_.record("a fault ends at h{} nic{}", fault.host, fault.nic);

  if (fault.kind == BootstrapBlackout || (fault.kind == PowerOff && begins)) host.bootstrap().addBlackouts(count);
  if (fault.kind == Loss) retransmission_ = cluster_.wire.traits().retransmitsAfter;
  if (fault.kind == Stop) host.addStops(count);
  if (fault.kind != PowerOff || begins) applyToLinks(fault, count);
  if (begins && host.alive()) {
    if (fault.kind == BootstrapReset) host.bootstrap().resetAll();
    if (fault.kind == Exit) exit(fault.host, 0s);
    if (fault.kind == Kill || fault.kind == PowerOff) {
      hosts_[fault.host].crashed = true;
      host.kill();
    }
  }
  cluster_.network.announceChange();
}

void FaultInjector::applyToLinks(const Fault& fault, int count) {
  using enum Fault::Kind;
  const bool everyNic = fault.kind == Outage || fault.kind == PowerOff;
  const bool bothWays = everyNic || fault.kind == LoudCut || fault.kind == SilentCut;
  for (Link* link : cluster_.network.fabricLinks(fault.host)) {
    if (!everyNic && fault.nic != Fault::kEveryNic && link->index != fault.nic) continue;
    if (fault.isGray() && count > 0) link->grayFaults.push_back(fault);
    if (fault.isGray() && count < 0) link->grayFaults.erase(std::ranges::find(link->grayFaults, fault));
    if (bothWays || fault.kind == OutboundCut) link->outboundCuts += count;
    if (bothWays || fault.kind == InboundCut) link->inboundCuts += count;
    if (fault.kind != LoudCut) continue;
    link->loudCuts += count;
    world_.after(cluster_.wire.quirks().carrierLagsBy, [link, count] { link->carrierLosses += count; });
  }
}

void FaultInjector::exit(size_t index, Time lingered) {
  Host& host = cluster_.hosts[index];
  if (!host.alive()) return;
  if (host.running()) {
    quit_(index);
    const bool drained = host.call([&] { return host.transport().drained(); });
    const bool delivering = host.call([&] { return host.transport().delivery(); }) != Delivery::Done;
    if (drained || (!delivering && lingered >= kLinger)) {
      account();
      hosts_[index].crashed = !drained;
      return host.kill();
    }
  }
  world_.after(2ms, [this, index, lingered] { exit(index, lingered + 2ms); });
}

void FaultInjector::account() {
  const Time span = world_.now() - std::exchange(accountedUntil_, world_.now());
  const Network& network = cluster_.network;
  for (Host& host : cluster_.hosts) {
    for (Host& other : cluster_.hosts) {
      const bool stopped = (host.alive() && !host.running()) || (other.alive() && !other.running());
      const bool silent = stopped || !network.someRailWorks(host.index(), other.index());
      PairRecord& record = pair(host.index(), other.index());
      const bool unsound = stopped || !network.someRailIsSound(host.index(), other.index());
      if (unsound) record.unsound += span;
      if (silent || !network.allRailsWork(host.index(), other.index())) record.someRailSilent += span;
      if (unsound || host.bootstrap().blackedOut() || other.bootstrap().blackedOut()) record.bootstrapBlocked += span;
    }
  }
}

// The silence counts twice, since TCP may back off for as long again after its path has healed.
bool FaultInjector::mayTimeOut(size_t host, Time silence) const {
  const Time timeout = cluster_.hosts[host].plan().peerTimeout;
  return timeout > 0s && silence > 0s && 2 * silence + retransmission_ + timeToFindPath_ >= timeout;
}

bool FaultInjector::mayLosePeer(size_t host, size_t other) {
  account();
  const auto excuses = [&](size_t end) { return hosts_[end].crashed || mayTimeOut(end, pair(host, other).unsound); };
  return excuses(host) || excuses(other);
}

// Without the driver's flush, only a read through the NIC that wrote can flush, and that NIC may be down.
bool FaultInjector::excusesFailedFlush(size_t host) {
  account();
  return !cluster_.hosts[host].plan().driverFlushes && mayTimeOut(host, pair(host, host).someRailSilent);
}

// A copy into GPU memory can use any NIC, so its failure is excused only if none of them is sound.
bool FaultInjector::excusesFailedCopy(size_t host) {
  account();
  return mayTimeOut(host, pair(host, host).unsound);
}

bool FaultInjector::mayFailToConnect(size_t host, size_t other) {
  return mayLosePeer(host, other) || !cluster_.hosts[other].alive() ||
         mayTimeOut(host, pair(host, other).bootstrapBlocked);
}

bool FaultInjector::excusesFailure(size_t host, size_t other) {
  return mayLosePeer(host, other) || cluster_.hosts[host].refusalLog().mayHaveHit(other) ||
         cluster_.hosts[other].refusalLog().mayHaveHit(host);
}

bool FaultInjector::excusesFailedConnect(size_t host, size_t other) {
  return excusesFailure(host, other) || mayFailToConnect(host, other);
}

}  // namespace weft::sim
