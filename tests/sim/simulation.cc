#include "sim/simulation.h"

#include <algorithm>

#include "p2p/wire.h"
#include "sim/end_checks.h"
#include "sim/receiver.h"
#include "sim/sender.h"
#include "stripe/wire.h"

namespace weft::sim {
namespace {

// On a healed network: the longest pause of a caller, the longest back-off of a connection, and time to notice.
constexpr Time kHangTimeout = 15s;
// On top of the peer timeout: the longest pause of a caller, and time for one end to tell the other.
constexpr Time kTimeoutMargin = 6s;

}  // namespace

Simulation::Simulation(Scenario scenario, bool tracing)
    : scenario_(std::move(scenario)),
      cluster_(scenario_, tracing),
      faultInjector_(cluster_, scenario_, [this](size_t host) { quitAllOn(host); }) {
  cluster_.wire.observe([this](auto& /*from*/, auto& /*to*/, auto packet) { onPacket(packet); });
  for (const FlowPlan& plan : scenario_.flows) {
    Flow& flow = flows_.emplace_back(cluster_, plan, flows_.size());
    callers_.push_back(std::make_unique<Sender>(cluster_, faultInjector_, flow, plan.sender, scenario_.healsAt));
    callers_.push_back(std::make_unique<Receiver>(cluster_, faultInjector_, flow, plan.receiver, scenario_.healsAt));
  }
  if (const std::optional<size_t> host = scenario_.strandedHost()) {
    cluster_.wire.observeDeliveries([this](size_t from, size_t to) { deliveredAt_[{from, to}] = world_.now(); });
    watchStrandedHost(*host);
  }
}

Simulation::~Simulation() {
  for (const Host& host : cluster_.hosts) quitAllOn(host.index());
  cluster_.wire.observe(nullptr);
  cluster_.wire.observeDeliveries(nullptr);
}

void Simulation::onPacket(std::span<const std::byte> packet) {
  base::Reader reader(packet);
  link::PacketHeader header;
  uint8_t type = 0;
  reader(header, type);
  world_.record("  packet {} of type {}, acknowledging {}", header.sequence, type, header.acknowledged);
  if (type == p2p::Pull::kType) world_.mark(Mark::CreditRanOut);
  if (type == p2p::Withdraw::kType) world_.mark(Mark::SendWithdrawn);
  if (scenario_.hosts[0].protocol != Protocol::Rdma) return;
  if (type == stripe::StripeQuery::kType) world_.mark(Mark::StripeQueried);
  if (type == stripe::ImmediatesLost::kType) world_.mark(Mark::ImmediatesMayBeLost);
}

void Simulation::quitAllOn(size_t host) {
  for (const std::unique_ptr<Caller>& caller : callers_) {
    if (caller->host() == host) caller->quit();
  }
}

const std::string& Simulation::run() {
  awaitCallers();
  awaitIdle();
  if (scenario_.endsIdle) checkNothingPilesUp(cluster_, scenario_.healsAt);
  if (!world_.failure().empty()) return world_.failure();
  checkRailWarnings(cluster_, faultInjector_);
  for (Host& host : cluster_.hosts) {
    checkWarnings(host);
    if (host.alive()) checkRegistrations(host);
    quitAllOn(host.index());
    host.tearDown();
    host.arena().checkUntouched();
  }
  return world_.failure();
}

void Simulation::awaitCallers() {
  const auto unfinished = [&] {
    return std::find_if(callers_.begin(), callers_.end(), [](const auto& caller) { return !caller->over(); });
  };
  const auto steps = [&] {
    size_t sum = 0;
    for (const std::unique_ptr<Caller>& caller : callers_) sum += caller->steps();
    return sum;
  };
  const auto allOver = [&] { return unfinished() == callers_.end(); };

  world_.runUntil(allOver, scenario_.healsAt);
  while (world_.failure().empty() && !allOver()) {
    const size_t before = steps();
    if (world_.runUntil(allOver, kHangTimeout + scenario_.timeToGiveUp()) || steps() != before) continue;
    std::vector<std::string> waits;
    for (const std::unique_ptr<Caller>& caller : callers_) {
      if (!caller->over()) waits.push_back(caller->describe());
    }
    world_.check(false, "hang: {}", base::join(waits));
  }
}

// Small stripes pass even a small MTU, and the peer timeout counts from the last one that did, whatever its comm.
Time Simulation::lastDelivery(size_t from, size_t to) {
  Time last = deliveredAt_[{from, to}];
  for (size_t flow = 0; flow < flows_.size(); ++flow) {
    if (sender(flow).host() == from && receiver(flow).host() == to) last = std::max(last, sender(flow).lastFinish());
  }
  return last;
}

void Simulation::watchStrandedHost(size_t host) {
  for (size_t flow = 0; flow < flows_.size(); ++flow) {
    if (sender(flow).host() != host && receiver(flow).host() != host) continue;
    const Time since = std::max({scenario_.healsAt, sender(flow).lastStep(), receiver(flow).lastStep(),
                                 lastDelivery(sender(flow).host(), receiver(flow).host())});
    if (world_.now() < since + scenario_.timeToGiveUp() + kTimeoutMargin) continue;
    for (const Caller* caller : {&sender(flow), &receiver(flow)}) {
      if (!caller->over()) world_.check(false, "no error at the peer timeout: {}", caller->describe());
    }
  }
  world_.after(500ms, [this, host] { watchStrandedHost(host); });
}

void Simulation::awaitIdle() {
  const auto isIdle = [](Host& host) {
    return !host.alive() || host.call([&] { return host.transport().drained() && !host.transport().inUse(); });
  };
  const Time deadline = std::max(world_.now(), scenario_.healsAt) + kHangTimeout + scenario_.timeToGiveUp();
  for (Host& host : cluster_.hosts) {
    while (world_.failure().empty() && !isIdle(host)) {
      world_.runFor(20ms);
      world_.check(world_.now() < deadline, "h{} is still in use or not drained after all comms closed", host.index());
    }
  }
  world_.runFor(world_.random().spread(1ms, 1s));
}

void Simulation::checkRegistrations(Host& host) {
  const bool callerLeaked = std::any_of(callers_.begin(), callers_.end(), [&](const auto& caller) {
    return caller->host() == host.index() && caller->leakedRegistration();
  });
  world_.check(callerLeaked || host.userRegions() == 0, "h{} keeps deregistered memory registered", host.index());
}

// A warning may repeat only as often as there were events that could cause it.
void Simulation::checkWarnings(const Host& host) {
  const size_t events = callers_.size() + faultInjector_.changes() + host.railsRestored();
  for (const std::string& line : host.warnings()) {
    if (parseRailWarning(line)) continue;
    const auto repeats = static_cast<size_t>(std::count(host.warnings().begin(), host.warnings().end(), line));
    world_.check(repeats <= events, "h{} warned {} times: {}", host.index(), repeats, line);
  }
}

}  // namespace weft::sim
