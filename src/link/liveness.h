// Decides when to give up on a peer, and says why: soon if its TCP port refuses connections, which means that its
// process has ended, and otherwise when it has been silent, or nothing has reached it, for the peer timeout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "link/bootstrap/connection.h"
#include "link/rail/rails.h"

namespace weft::link {

class Liveness {
 public:
  Liveness(const DeviceState& device, PeerBase& peer, const BootstrapConnection& connection, const Rails& rails)
      : device_(device), peer_(peer), connection_(connection), rails_(rails), createdAt_(device.now()) {}

  // Its port has refused a connection. That becomes a failure unless a heartbeat is echoed first.
  [[nodiscard]] bool seemsGone() const { return refusal_.has_value(); }

  void onRefused(const base::IpAddress& address);
  void onAccepted() { refusal_.reset(); }
  // The peer has declared us failed.
  void onGivenUp();
  // `stalledFor` is how long data for the peer has been waiting without any of it arriving.
  void tick(Time stalledFor, const std::string& lastLaneFault);

 private:
  struct Refusal {
    Time believedAt;
    uint64_t round;  // of our heartbeats, when it came
  };

  [[nodiscard]] std::optional<Time> graceAfterRefusalAt(const base::IpAddress& address) const;
  void failAsRefused(bool onLoopback);
  void checkRefusal();
  void checkSilence();
  void checkDelivery(Time stalledFor, const std::string& lastLaneFault);
  [[nodiscard]] std::string explainSilence() const;
  [[nodiscard]] std::string explainStall() const;
  void failAsSilent();
  [[nodiscard]] bool isConnecting() const { return peer_.state() == PeerState::Connecting; }
  [[nodiscard]] uint64_t latestEcho() const { return rails_.heartbeats().monitor().latestEcho(); }

  const DeviceState& device_;
  PeerBase& peer_;
  const BootstrapConnection& connection_;
  const Rails& rails_;
  Time createdAt_;
  std::optional<Refusal> refusal_;
  bool silenceReported_ = false;
};

}  // namespace weft::link
