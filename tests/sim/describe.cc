// A scenario in words, for the head of a trace.
#include <array>
#include <initializer_list>

#include "sim/scenario.h"

namespace weft::sim {
namespace {

double seconds(Time time) { return std::chrono::duration<double>(time).count(); }

template <class Enum>
const char* nameOf(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<size_t>(value)];
}

std::string describe(const fabric::Traits& traits) {
  return base::format(
      "traits of {}: cheapEndpoints {}, cpuCopies {}, queuePerPeer {}, hasImmediateData {}, providerPicksKeys {}, "
      "virtualAddresses {}, needsLocalRegion {}, keyBytes {}, maxSendBytes {}, maxBulkBytes {}, takesGpuMemory {}, "
      "needsChecksums {}, retransmitsAfter {} s\n",
      traits.provider, traits.cheapEndpoints, traits.cpuCopies, traits.queuePerPeer, traits.hasImmediateData,
      traits.providerPicksKeys, traits.virtualAddresses, traits.needsLocalRegion, traits.keyBytes, traits.maxSendBytes,
      traits.maxBulkBytes, traits.takesGpuMemory, traits.needsChecksums, seconds(traits.retransmitsAfter));
}

std::string describe(const Quirks& quirks) {
  return base::format(
      "quirks: connects {}, movesOnlyWhenPolled {}, sendsFinishEarly {}, keysOutliveRegions {}, reusesAddresses {}, "
      "copiedAtOnceBytes {}, queueDepth {}, givesUpAfter {} s, staysStuckFor {} s, workersLagBy {} s, carrierLagsBy {} "
      "s, "
      "endpointsToSpare {}, endpointsAtMost {}\n",
      quirks.connects, quirks.movesOnlyWhenPolled, quirks.sendsFinishEarly, quirks.keysOutliveRegions,
      quirks.reusesAddresses, quirks.copiedAtOnceBytes, quirks.queueDepth, seconds(quirks.givesUpAfter),
      seconds(quirks.staysStuckFor), seconds(quirks.workersLagBy), seconds(quirks.carrierLagsBy),
      quirks.endpointsToSpare, quirks.endpointsAtMost);
}

std::string describe(const Hazards& hazards) {
  return base::format(
      "hazards: delay {}, loss {}, duplicate {}, busyBurst {}, shortPoll {}, brokenConnection {}, falseFailure {}, "
      "refusedEndpoint {}, refusedRegistration {}, callerPause {}, uncheckedWrite {}\n",
      hazards.delay, hazards.loss, hazards.duplicate, hazards.busyBurst, hazards.shortPoll, hazards.brokenConnection,
      hazards.falseFailure, hazards.refusedEndpoint, hazards.refusedRegistration, hazards.callerPause,
      hazards.uncheckedWrite);
}

std::string describe(const HostPlan& host) {
  std::string text = base::format("{}, {} workers, eager up to {}, timeout {} s, packing {}, NICs",
                                  nameOf(host.protocol, {"rdma", "sendrecv"}), host.workers, host.eagerBytes,
                                  seconds(host.peerTimeout), nameOf(host.packing, {"auto", "off", "always"}));
  for (const NicPlan& nic : host.nics) {
    text += base::format(" (plane {}, {} Mbit/s, {} us)", nic.plane, nic.trueMbps, nic.delay / 1us);
  }
  return text;
}

std::string describe(const CallerPlan& caller) {
  return base::format("h{} (window {}, registers {}, {})", caller.host, caller.window,
                      nameOf(caller.registers, {"its buffers", "each buffer", "all memory", "nothing"}),
                      nameOf(caller.ending, {"finishes", "aborts", "closes early"}));
}

std::string describe(const Fault& fault) {
  const char* kind =
      nameOf(fault.kind, {"loud cut", "silent cut", "outbound cut", "inbound cut", "outage", "bootstrap reset",
                          "bootstrap blackout", "stop", "kill", "power off", "exit", "small MTU", "loss", "corruption",
                          "slowness", "flapping", "loud flapping", "dying connections"});
  std::string text =
      base::format("fault: {} of h{} {} at {} s for {}{}", kind, fault.host,
                   fault.nic == Fault::kEveryNic ? "on every NIC" : base::format("nic{}", fault.nic),
                   seconds(fault.start), fault.lasts ? "ever" : base::format("{} s", seconds(fault.length)),
                   fault.waitsForLanding ? ", from the next landing on" : "");
  if (fault.isGray()) {
    text += base::format("; {}, above {} bytes, chance {}, slowdown {}, period {} s",
                         nameOf(fault.direction, {"both ways", "outbound", "inbound"}), fault.aboveBytes, fault.chance,
                         fault.slowdown, seconds(fault.period));
  }
  return text + "\n";
}

}  // namespace

std::string describe(const Scenario& scenario) {
  std::string text = base::format("seed {}: {}, heals at {} s\n", scenario.seed,
                                  nameOf(scenario.layout, {"one subnet", "subnet per rail", "routed planes", "no IP"}),
                                  seconds(scenario.healsAt));
  text += describe(scenario.traits) + describe(scenario.quirks) + describe(scenario.hazards);
  for (size_t i = 0; i < scenario.hosts.size(); ++i) text += base::format("h{}: {}\n", i, describe(scenario.hosts[i]));
  for (size_t i = 0; i < scenario.flows.size(); ++i) {
    const FlowPlan& flow = scenario.flows[i];
    text += base::format("flow {}: {} groups of {} from {} to {}\n", i, flow.groups.size(),
                         nameOf(flow.content, {"noise", "floats", "partly blank"}), describe(flow.sender),
                         describe(flow.receiver));
  }
  for (const Fault& fault : scenario.faults) text += describe(fault);
  return text;
}

}  // namespace weft::sim
