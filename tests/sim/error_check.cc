#include "sim/error_check.h"

#include <algorithm>

namespace weft::sim {
namespace {

using Call = ErrorCheck::Call;

bool says(const std::string& warning, std::string_view words) { return warning.find(words) != std::string::npos; }

bool isOversize(const Message& message) { return message.plan.bytes > message.plan.room; }
bool goesToGpu(const Message& message) { return message.target->gpu.has_value(); }

bool reportsOversize(const ErrorCheck::FailedCall& failed, const std::string& warning) {
  return failed.status == Status::InvalidUsage &&
         std::any_of(failed.messages.begin(), failed.messages.end(), [&](const Message& message) {
           return isOversize(message) &&
                  says(warning, base::format("{} bytes (tag {})", message.plan.bytes, message.plan.tag));
         });
}

}  // namespace

ErrorCheck::ErrorCheck(Cluster& cluster, FaultInjector& faultInjector, const Flow& flow, const CallerPlan& plan)
    : cluster_(cluster),
      faultInjector_(faultInjector),
      flow_(flow),
      host_(cluster.hosts[plan.host]),
      peer_(cluster.hosts[&plan == &flow.plan.sender ? flow.plan.receiver.host : flow.plan.sender.host]) {}

// The transport logs a cause once, in the call that returns its first error. So an error's warning is either the last
// of this call, or that of an earlier error which can have had the same cause.
void ErrorCheck::check(const FailedCall& failed) {
  const auto forHost = [&](const std::string& warning) { return excusedForThisHost(failed, warning); };
  const auto forPeer = [&](const std::string& warning) {
    return excusedForThisPeer(failed, warning) || forHost(warning);
  };
  const auto forFlow = [&](const std::string& warning) {
    return excusedInThisFlow(failed, warning) || forPeer(warning);
  };

  const std::span<const std::string> logged = host_.warningsOfLastCall();
  if (!logged.empty() && forFlow(logged.back())) {
    warnings_.push_back(logged.back());
    host_.errorWarnings().emplace(peer_.index(), logged.back());
    return;
  }
  if (std::any_of(warnings_.begin(), warnings_.end(), forFlow)) return;
  for (const auto& [peer, warning] : host_.errorWarnings()) {
    if (peer == peer_.index() ? forPeer(warning) : forHost(warning)) return;
  }
  // A peer's failure is logged without any error if it took messages with it that no request waits for.
  for (const std::string& warning : host_.warnings()) {
    if (says(warning, "may be lost") && forPeer(warning)) return;
  }
  World& world = cluster_.world;
  if (!world.check(!logged.empty(), "flow {} failed at h{} without a warning of its own", flow_.name, host_.index()))
    return;
  world.check(false, "flow {} failed at h{} with no excuse: {}", flow_.name, host_.index(), logged.back());
}

bool ErrorCheck::excusedInThisFlow(const FailedCall& failed, const std::string& warning) {
  if (reportsOversize(failed, warning)) {
    cluster_.world.mark(Mark::OversizeReported);
    return true;
  }
  if (failed.call == Call::Receive && cluster_.wire.quirks().taggedReceivesFail) {
    return failed.status == Status::SystemError && says(warning, "times in a row");
  }
  if (!blamesPeer(failed, warning)) return false;
  // A grouped receive fails as a whole, and refuses all its sends.
  return otherEndLeft(failed) || (failed.call == Call::Send && says(warning, "gave up the receive") &&
                                  receiveMayFail(flow_.group(failed.messages[0].group)));
}

bool ErrorCheck::excusedForThisPeer(const FailedCall& failed, const std::string& warning) {
  // Whatever fails because an endpoint or a registration was refused quotes the refusal, which has a number.
  if (failed.status == Status::SystemError && host_.refusalLog().blame(warning, peer_.index())) return true;
  if (!blamesPeer(failed, warning)) return false;
  if (peer_.refusalLog().blame(warning, host_.index())) return true;
  if (!peer_.alive() && otherEndLeft(failed)) return true;

  const bool connecting = failed.call == Call::Connect || failed.call == Call::Accept;
  if (says(warning, "has given up on this rank")) {
    // The peer's side of this error quotes the refusal, and is checked there.
    if (peer_.refusalLog().mayHaveHit(host_.index())) return true;
    // A refusal here made this host drop the peer. A handshake that crosses that news meets the peer's old state.
    if (connecting && host_.refusalLog().mayHaveHit(peer_.index())) return true;
  }
  // That news travels on the bootstrap connection alone. Without one, the peer is only silent.
  if (says(warning, "no answer from") && peer_.refusalLog().mayHaveHit(host_.index()) &&
      faultInjector_.mayFailToConnect(host_.index(), peer_.index()))
    return true;
  const bool lost = connecting ? faultInjector_.mayFailToConnect(host_.index(), peer_.index())
                               : faultInjector_.mayLosePeer(host_.index(), peer_.index());
  if (lost && !connecting) cluster_.world.mark(Mark::PeerLossReported);
  return lost;
}

// Copies and flushes to GPUs use the host's own NICs, whichever peer the message came from.
bool ErrorCheck::excusedForThisHost(const FailedCall& failed, const std::string& warning) {
  return (failed.call == Call::Receive || failed.call == Call::Flush) && failed.status == Status::SystemError &&
         std::any_of(failed.messages.begin(), failed.messages.end(), goesToGpu) && says(warning, "GPU") &&
         gpuMayBeUnreachable();
}

// A message that one end has reported as done must not fail at the other, even if the first has left since.
bool ErrorCheck::otherEndLeft(const FailedCall& failed) const {
  switch (failed.call) {
    case Call::Connect:
      return flow_.receiverLeft;
    case Call::Send:
      return flow_.receiverLeft && !failed.messages[0].received;
    case Call::Receive:
      return flow_.senderLeft && std::any_of(failed.messages.begin(), failed.messages.end(),
                                             [](const Message& message) { return !message.reportedSent; });
    default:
      return false;
  }
}

// Whether the receive may fail for a reason of its own host. If it does, its error is checked there.
bool ErrorCheck::receiveMayFail(std::span<const Message> group) {
  if (cluster_.wire.quirks().taggedReceivesFail) return true;
  return std::any_of(group.begin(), group.end(), [&](const Message& message) {
    // The transport stages these in buffers of its own, whose registration may be refused.
    const bool staged = goesToGpu(message) || message.target->mayBePolled;
    return isOversize(message) || (staged && peer_.refusalLog().mayHaveHit(host_.index())) ||
           (goesToGpu(message) && gpuMayBeUnreachable());
  });
}

bool ErrorCheck::gpuMayBeUnreachable() {
  return cluster_.wire.quirks().readsFail || faultInjector_.excusesFailedFlush(flow_.plan.receiver.host) ||
         faultInjector_.excusesFailedCopy(flow_.plan.receiver.host);
}

bool ErrorCheck::blamesPeer(const FailedCall& failed, const std::string& warning) const {
  return failed.status == Status::RemoteError && says(warning, base::format("peer host{} ", peer_.index()));
}

}  // namespace weft::sim
