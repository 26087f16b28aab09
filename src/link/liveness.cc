#include "link/liveness.h"

#include <utility>

#include "base/log.h"

namespace weft::link {
namespace {

// A firewall can refuse too, so a refusal is believed only if the rails then stay silent for this long.
constexpr Time kRefusalGrace = 1s;
// But no firewall ends a connection in good order, as the kernel does for a process that has ended.
constexpr Time kGraceAfterEndOfFile = 160ms;
// An address that never led to the peer may be another host's, so the other addresses get this long to answer.
constexpr Time kFirstContactGrace = 3500ms;
constexpr Time kGraceWhileOthersAreSilent = 10s;
constexpr Time kSilenceWorthAWarning = 60s;

}  // namespace

void Liveness::onGivenUp() {
  const std::string faults = rails_.history().describeFaults();
  peer_.fail(
      {Status::RemoteError,
       base::format("{} has given up on this rank; its log says why. Likely cause: {}", peer_.name(),
                    faults.empty() ? "this process was stopped or cut off for longer than WEFT_PEER_TIMEOUT" : faults)},
      PeerState::Gone);
}

void Liveness::onRefused(const base::IpAddress& address) {
  if (isConnecting() && connection_.refusedEverywhere()) return failAsRefused(address.isLoopback());
  const std::optional<Time> grace = graceAfterRefusalAt(address);
  if (!grace || (refusal_ && refusal_->believedAt <= device_.now() + *grace)) return;
  refusal_ = {device_.now() + *grace, rails_.heartbeats().monitor().round()};
}

// Nothing if the refusal says nothing about the peer.
std::optional<Time> Liveness::graceAfterRefusalAt(const base::IpAddress& address) const {
  if (connection_.hasReached(address) || rails_.table().hasReached(address) || connection_.refusedEverywhere()) {
    return connection_.wasClosedByPeer() ? kGraceAfterEndOfFile : kRefusalGrace;
  }
  if (rails_.table().hasReachedAny() || !connection_.isLikely(address)) return std::nullopt;
  return connection_.refusedWhereLikely() ? kFirstContactGrace : kGraceWhileOthersAreSilent;
}

void Liveness::failAsRefused(bool onLoopback) {
  const char* cause = onLoopback
                          ? "its process has ended, or it is on another host and uses only loopback (see WEFT_NICS)"
                          : "its process has ended, the handle is from an earlier run, or a firewall rejects it";
  peer_.fail({Status::RemoteError, base::format("{} refuses the connection (tried {}). Likely cause: {}", peer_.name(),
                                                connection_.describeAttempts(), cause)});
}

void Liveness::tick(Time stalledFor, const std::string& lastLaneFault) {
  if (refusal_) checkRefusal();
  checkSilence();
  checkDelivery(stalledFor, lastLaneFault);
}

void Liveness::checkRefusal() {
  if (latestEcho() > refusal_->round) return refusal_.reset();
  if (device_.now() <= refusal_->believedAt) return;
  if (isConnecting()) return failAsRefused(false);
  peer_.setExited();
  peer_.fail({Status::RemoteError,
              base::format("{} is gone: its port refuses connections and its rails ({}) are silent. Likely cause: its "
                           "process exited, crashed or was killed; see that rank's log",
                           peer_.name(), rails_.table().describeAll())},
             PeerState::Gone);
}

void Liveness::checkSilence() {
  const Time timeout = device_.setup.peerTimeout;
  const Time silence = latestEcho() == 0 ? device_.now() - createdAt_ : rails_.heartbeats().silence();
  if (timeout == Time{}) {
    const bool isLong = silence > kSilenceWorthAWarning;
    if (!std::exchange(silenceReported_, isLong) && isLong) {
      base::warn("no answer from {} for {:.0f} s, and WEFT_PEER_TIMEOUT=0 waits for ever; {}", peer_.name(),
                 seconds(silence), explainSilence());
    }
  } else if (silence >= timeout) {
    failAsSilent();
  }
}

void Liveness::failAsSilent() {
  peer_.fail({Status::RemoteError, base::format("no answer from {} within WEFT_PEER_TIMEOUT ({:g} s); {}", peer_.name(),
                                                seconds(device_.setup.peerTimeout), explainSilence())});
}

void Liveness::checkDelivery(Time stalledFor, const std::string& lastLaneFault) {
  const Time timeout = device_.setup.peerTimeout;
  if (timeout == Time{} || stalledFor < timeout || peer_.failed()) return;
  if (latestEcho() == 0 || rails_.heartbeats().silence() > timeout / 2) return failAsSilent();
  peer_.fail(
      {Status::RemoteError, base::format("{} answers heartbeats on {}, but no data has reached it for {:.0f} s, which "
                                         "is WEFT_PEER_TIMEOUT ({}). Likely cause: {}",
                                         peer_.name(), rails_.table().describeAll(), seconds(stalledFor),
                                         lastLaneFault.empty() ? "nothing arrives" : lastLaneFault, explainStall())});
}

std::string Liveness::explainStall() const {
  if (std::string shortage = device_.setup.domain->shortage(); !shortage.empty()) return shortage;
  if (std::string faults = rails_.history().describeFaults(); !faults.empty()) return faults;
  return "a firewall that passes only some ports, an MTU too large for the path, or a peer that is out of descriptors "
         "or locked memory (ulimit -n, -l)";
}

std::string Liveness::explainSilence() const {
  if (isConnecting()) {
    return base::format(
        "tried {}. Likely cause: its host is down, its process is stopped, or a firewall or missing route blocks "
        "the way; WEFT_NICS chooses the NICs",
        connection_.describeAttempts());
  }
  const Heartbeats& heartbeats = rails_.heartbeats();
  std::string cause;
  if (!rails_.table().obstacle().empty()) {
    cause = rails_.table().obstacle();
  } else if (const std::string shortage = device_.setup.domain->shortage(); !shortage.empty()) {
    cause = shortage;
  } else if (device_.now() - heartbeats.lastHeardAt() < heartbeats.silence() / 2) {
    cause = "packets pass only from it to us; check routes, firewalls and security groups for that direction";
  } else if (latestEcho() == 0) {
    cause =
        "a firewall or security group lets the handshake through but not libfabric's traffic, or a rank is out of "
        "descriptors or locked memory (ulimit -n, -l)";
  } else {
    cause = "the network or its host is down, or its process is stopped (under a debugger, set WEFT_PEER_TIMEOUT=0)";
  }
  return base::format("tried rails {}. Likely cause: {}", rails_.table().describeAll(), cause);
}

}  // namespace weft::link
