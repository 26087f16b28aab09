#pragma once

#include <cstdint>
#include <vector>

#include "fuzz/target.h"
#include "sim/connection.h"

namespace weft::fuzz {

// One thing that the fuzzer does in the peer's place. An input is a byte that picks the set-up, and then steps.
struct Step {
  enum class Kind : uint8_t { NextMessage, LoosePacket, LaterMessage, Immediate, Hello, Wait };
  static constexpr uint8_t kKinds = 6;

  uint8_t kind = 0;
  std::string bytes;

  static void fields(auto& self, auto& io) { io(self.kind, self.bytes); }
};

// The transport under test (the target) and its peer on the simulator, connected both ways. The target has sends and
// receives open.
class FuzzedPeer {
 public:
  static constexpr uint8_t kSetups = 16;

  explicit FuzzedPeer(uint8_t setup);

  // Stops the peer, whose place the fuzzer then takes.
  void stopRealPeer() { peer_.addStops(1); }
  void perform(const Step& step);
  // Lets the real peer run, with a rail lost on the way, and returns the packets that it sent.
  std::vector<std::vector<std::byte>> recordRealPeer();
  // Aborts as NCCL does. Returns what the simulator found wrong, if anything.
  std::string finish();

 private:
  struct Side {
    std::vector<std::vector<std::byte>> buffers;  // each its own allocation, so that an overrun is seen
    std::vector<std::pair<Comm*, Registration*>> registrations;
    std::vector<Request*> requests;
  };

  void observe(const sim::EndpointState& from, const sim::EndpointState& to, Bytes packet);
  void inject(uint64_t sequence, Bytes body);
  static void postAll(Side& side, sim::Host& host, SendComm& sender, RecvComm& receiver);
  void wait(sim::Time span);

  Side targetSide_;
  Side peerSide_;
  std::vector<std::vector<std::byte>> peerPackets_;
  fabric::Address controlEndpoint_;  // the target's
  uint64_t cookie_ = 0;
  uint64_t lastSent_ = 0;  // sequence numbers, as the peer sees them
  uint64_t lastReceived_ = 0;
  sim::Cluster cluster_;  // after all that its last packets and transfers may touch
  sim::Host& target_ = cluster_.hosts[0];
  sim::Host& peer_ = cluster_.hosts[1];
  sim::Connection outbound_{cluster_, 0, 1};
  sim::Connection inbound_{cluster_, 1, 0};
};

}  // namespace weft::fuzz
