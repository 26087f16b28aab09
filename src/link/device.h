// What all the peers of one device share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "fabric/key_pool.h"
#include "link/control_endpoint.h"
#include "link/endpoints.h"
#include "link/packet.h"
#include "link/setup.h"
#include "link/tick_scheduler.h"
#include "link/timing.h"
#include "link/wire.h"

namespace weft::link {

// Tells when every completion that was queued at some moment has been handled. After a fence, that is when all that
// landed has been counted.
class PollEpoch {
 public:
  using Mark = uint64_t;

  Mark mark() { return ++latest_; }
  [[nodiscard]] Mark latest() const { return latest_; }
  [[nodiscard]] bool handled(Mark mark) const { return mark <= handled_; }
  void setHandled(Mark mark) { handled_ = mark; }

 private:
  Mark latest_ = 0;
  Mark handled_ = 0;
};

// How many rails ask for heartbeats. The more there are, the slower each beats, which bounds the cost.
struct HeartbeatLoad {
  size_t inUse = 0;
  size_t hurried = 0;
};

struct Device {
  Device(const Setup& given, bool withFailover)
      : setup(given),
        traits(given.domain->traits()),
        nics(given.domain->nics()),
        failover(withFailover),
        clock(*given.clock),
        keys(traits.keyBytes, *given.entropy),
        packets(setup, keys),
        endpoints(given) {}

  [[nodiscard]] Time now() const { return clock.now(); }

  const Setup setup;
  const fabric::Traits& traits;
  const std::span<const fabric::Nic> nics;
  const bool failover;  // whether a lane is given up when its rail falls silent

  RunTimeClock clock;
  fabric::KeyPool keys;
  PacketPool packets;
  Endpoints endpoints;
  std::vector<std::unique_ptr<ControlEndpoint>> controlEndpoints;  // one per NIC
  PollEpoch pollEpoch;
  HeartbeatLoad heartbeatLoad;
  TickScheduler scheduler;
  PeerInfo info;                                                // without a token
  std::unordered_map<fabric::SocketId, uint64_t> socketOwners;  // to the token of a peer
};

// The state of one peer that all its parts share.
class PeerBase : public base::Link<>, public TickScheduler::Member {
 public:
  PeerBase(TickScheduler& scheduler, base::List<PeerBase>& awake) : Member(scheduler), awake_(awake) {}

  // The peer as the log calls it.
  [[nodiscard]] const std::string& name() const { return name_; }

  // Has the peer serviced at the end of this poll, or of the next.
  void wake() {
    if (!Link<>::linked()) awake_.pushBack(*this);
  }

  // Only takes note, and so is safe anywhere. The peer is torn down at the end of the poll.
  [[gnu::cold, gnu::noinline]] void fail(Error error) {
    if (!error_) error_ = std::move(error);
    wake();
  }
  [[nodiscard]] bool failed() const { return error_.has_value(); }

 protected:
  Error takeError() { return std::move(*error_); }
  void setName(std::string name) { name_ = std::move(name); }

 private:
  base::List<PeerBase>& awake_;
  std::string name_;
  std::optional<Error> error_;
};

}  // namespace weft::link
