// Where all peers share an endpoint's send queue, the packets that it has refused wait here, and get its free places
// in the order in which they came. If each sender retried by itself, the one that was first after a poll would get
// every place, and the others' rails would look dead.
#pragma once

#include <cstdint>

#include "base/list.h"
#include "link/packet.h"
#include "link/timing.h"

namespace weft::link {

class ControlPath;

struct WaitingPacket : base::Link<> {
  ControlPath* path = nullptr;
  Packet* packet = nullptr;  // held while it waits
  bool isForADeadRail = false;
  uint64_t takenBefore = 0;  // by its endpoint, when that last refused it
};

class SendLine {
 public:
  [[nodiscard]] bool empty() const { return waiting_.empty() && paused_.empty(); }
  // Whether a new packet must go to the end of the line.
  [[nodiscard]] bool isInTheWay() const { return !waiting_.empty(); }
  void add(WaitingPacket& packet) { waiting_.pushBack(packet); }

  // Offers each packet in line to its endpoint.
  [[gnu::noinline]] void advance(Time now);
  // The same after a poll, with the packets whose pause is over.
  [[gnu::noinline]] void resume(Time now);

 private:
  base::List<WaitingPacket> waiting_;
  // Those that were refused for a reason of their own, such as a connection that is not made yet.
  base::List<WaitingPacket> paused_;
};

}  // namespace weft::link
