#pragma once

#include <cstdint>
#include <vector>

#include "fuzz/target.h"
#include "sim/connection.h"

namespace weft::fuzz {

// One thing that the fuzzer does in the peer's name. An input is a byte that picks the set-up, and then moves.
struct Move {
  enum class Kind : uint8_t { NextMessage, LoosePacket, LaterMessage, Notice, Greeting, Wait };
  static constexpr uint8_t kKinds = 6;

  uint8_t kind = 0;
  std::string bytes;

  static void fields(auto& self, auto& io) { io(self.kind, self.bytes); }
};

// A victim and its peer on the simulator, connected both ways, with the victim's sends and receives open.
class Duel {
 public:
  static constexpr uint8_t kSetups = 8;

  explicit Duel(uint8_t setup);

  // Stops the peer, whose part the fuzzer then plays.
  void silencePeer() { peer_.addStops(1); }
  void play(const Move& move);
  // Lets the peer answer honestly, with a rail lost on the way, and returns the packets that it sent.
  std::vector<std::vector<std::byte>> playHonestly();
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

  Side victimSide_;
  Side peerSide_;
  std::vector<std::vector<std::byte>> peerPackets_;
  fabric::Address controlPort_;  // the victim's
  uint64_t token_ = 0;
  uint64_t sent_ = 0;  // the last sequence number of each side
  uint64_t heard_ = 0;
  sim::Cluster cluster_;  // after all that its last packets and transfers may touch
  sim::Host& victim_ = cluster_.hosts[0];
  sim::Host& peer_ = cluster_.hosts[1];
  sim::Connection outbound_{cluster_, 0, 1};
  sim::Connection inbound_{cluster_, 1, 0};
};

}  // namespace weft::fuzz
