// What all the peers of one device share. It is private to the link layer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "fabric/key_pool.h"
#include "link/control_endpoint.h"
#include "link/endpoints.h"
#include "link/packet.h"
#include "link/poll_epoch.h"
#include "link/rail/send_line.h"
#include "link/setup.h"
#include "link/tick_scheduler.h"
#include "link/timing.h"
#include "link/wire.h"

namespace weft::link {

class PeerBase;

// How many of the device's rails send heartbeats. The more there are, the less often each does, which bounds the cost.
struct HeartbeatLoad {
  size_t rails = 0;
  size_t fastRails = 0;  // those that send them at the pace for traffic in flight
};

struct DeviceState {
  DeviceState(const Setup& given, bool withPostedReceives)
      : setup(given),
        traits(given.domain->traits()),
        nics(given.domain->nics()),
        packetBytes(given.packetBytes()),
        postsReceives(withPostedReceives),
        clock(*given.clock),
        keys(traits.keyBytes, *given.entropy),
        packets(setup, keys),
        endpoints(given, withPostedReceives) {}

  [[nodiscard]] Time now() const { return clock.now(); }
  // A wait that must fit `times` times into the peer timeout, if there is one.
  [[nodiscard]] Time withinTimeout(Time wait, int times) const {
    return setup.peerTimeout > Time{} ? std::min(wait, setup.peerTimeout / times) : wait;
  }
  // How long a silence may be nothing but the NIC's wait before it sends a lost packet again.
  [[nodiscard]] Time retransmitsAfter() const { return withinTimeout(traits.retransmitsAfter, 8); }

  const Setup setup;
  const fabric::Traits& traits;
  const std::span<const fabric::Nic> nics;
  const size_t packetBytes;
  const bool postsReceives;  // see ProtocolInfo

  RunTimeClock clock;
  fabric::KeyPool keys;
  PacketPool packets;
  Endpoints endpoints;
  base::List<PostedPacket> arrivedPackets;
  std::vector<std::unique_ptr<ControlEndpoint>> controlEndpoints;  // one per NIC
  SendLine sendLine;
  PollEpoch pollEpoch;
  HeartbeatLoad heartbeatLoad;
  DeviceStatus status;
  size_t railTests = 0;    // those under way that load their rails
  Time nextTestInUseAt{};  // no rail that is in use is tested before then
  TickScheduler scheduler;
  base::List<PeerBase> awakePeers;
  PeerInfo info;                                                // without a cookie or a generation
  std::unordered_map<fabric::SocketId, uint64_t> socketOwners;  // the cookie of each bootstrap socket's peer
};

}  // namespace weft::link
