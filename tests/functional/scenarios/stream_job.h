// Ranks that stream to each other on shaped rails, while those are cut and healed.
#pragma once

#include <algorithm>
#include <optional>

#include "efa/control.h"
#include "functional/harness/network.h"
#include "functional/scenarios/scenario.h"
#include "functional/scenarios/stream.h"

namespace weft::functional {

// Slow enough that a fault always meets bytes in flight, and that many jobs fit on two cores.
inline constexpr int kStreamMbits = 100;
inline constexpr Seconds kHealing = 5;

enum class Flow : uint8_t { FirstToSecond, AroundTheRing };

struct Cable {
  int host;
  size_t rail;
  Fault fault;
};

// Every rank makes the same calls; a fault is brought about by the host that it concerns.
class StreamJob {
 public:
  StreamJob(Rank& self, int railCount) : self_(self), network_(self, rails(self, railCount, kStreamMbits)) {}
  ~StreamJob() { self_.barrier(); }

  void connect() { ring_.emplace(self_); }

  void startTraffic(Flow flow = Flow::AroundTheRing, const Messages& batch = mixedMessages()) {
    if (!ring_) connect();
    self_.barrier();
    if (flow == Flow::AroundTheRing || self_.index() == 1) in_.emplace(ring_->in, batch);
    if (flow == Flow::AroundTheRing || self_.index() == 0) out_.emplace(ring_->out, batch);
    firstStall_ = awaitFlow();
  }

  void stopTraffic() {
    out_.reset();
    in_.reset();
  }

  void cut(const Cable& cable) {
    self_.barrier();
    if (self_.index() == cable.host) network_.cut(cable.rail, cable.fault);
    self_.barrier();
  }

  void heal(const Cable& cable) {
    self_.barrier();
    if (self_.index() == cable.host) network_.heal(cable.rail, cable.fault);
    self_.barrier();
  }

  // The longest that this rank has waited for data since the last call.
  Seconds awaitFlow() {
    const Seconds pause = in_ ? in_->awaitFlow() : 0;
    self_.barrier();
    return pause;
  }

  void checkStall(std::string_view what, Seconds promised) { checkStall(what, awaitFlow(), promised); }
  void checkFirstStall() { checkStall("stall at the start", firstStall_, kSilenceStall); }

  void loseRail(const Cable& cable) {
    const Log log;
    cut(cable);
    const bool seen = cable.fault == Fault::NoCarrier || cable.fault == Fault::SetDown;
    checkStall(text("stall on losing rail ", cable.rail), seen ? kCarrierStall : kSilenceStall);
    checkWarnedOnce(log, cable);
  }

  void checkWarnedOnce(const Log& log, const Cable& cable) {
    if (onSoftRoce()) return;
    // Each side judges its own direction. Unlike TCP, EFA goes on delivering what a deaf host sends.
    const bool isStillHeard = efa::emulator() != nullptr && cable.fault == Fault::Deaf && self_.index() == cable.host;
    for (int peer = 0; peer < self_.count(); ++peer) {
      if (peer == self_.index() || (peer != cable.host && self_.index() != cable.host)) continue;
      const auto count = [&] { return log.warnings({network_.nics()[cable.rail].name, hostName(peer)}).size(); };
      if (!isStillHeard) waitFor("a warning that names the NIC and the peer", [&] { return count() > 0; });
      CHECK(count() <= 1);
    }
  }

  // Judged by the link's own counter.
  void regainRail(const Cable& cable) {
    heal(cable);
    if (self_.index() == 1) {
      const uint64_t goal = network_.traffic(cable.rail).received + 2 * kStripe;
      const Seconds took =
          waitFor("the healed rail to carry data", [&] { return network_.traffic(cable.rail).received > goal; });
      checkPromise(text("rail ", cable.rail, " back in use after"), took, kHealing);
    }
    awaitFlow();
  }

  [[nodiscard]] const Network& network() const { return network_; }

 private:
  // A large message takes longer on these links than a stall may, so --strict takes off the pause that is usual.
  void checkStall(std::string_view what, Seconds pause, Seconds promised) {
    const Seconds usual = isStrict() ? awaitFlow() : 0;
    if (in_) checkPromise(what, std::max(0.0, pause - usual), promised);
  }

  Rank& self_;
  Network network_;
  Seconds firstStall_ = 0;
  std::optional<Ring> ring_;
  std::optional<Stream> in_;
  std::optional<Stream> out_;
};

}  // namespace weft::functional
