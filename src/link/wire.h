// The link layer's wire format. docs/architecture.md shows how the messages follow one another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/codec.h"
#include "base/ip_address.h"
#include "fabric/fabric.h"
#include "link/rail/rail_fault.h"
#include "stats/identity.h"

namespace weft::base {

template <>
struct Layout<IpAddress> {
  static void fields(auto& self, auto& io) {
    io(self.family);
    io.require(self.family <= IpAddress::Family::V6);
    io.raw(self.bytes.data(), self.bytes.size());
  }
};

template <>
struct Layout<fabric::Address> {
  static void fields(auto& self, auto& io) {
    io(self.size);
    if (io.require(self.size <= self.bytes.size())) io.raw(self.bytes.data(), self.size);
  }
};

template <>
struct Layout<fabric::Nic> {
  static void fields(auto& self, auto& io) {
    io(self.name, self.ip, self.prefixBits, self.speedMbps, self.role, self.kind, self.port, self.routed);
    io.require(self.role <= fabric::NicRole::Spare && self.kind <= NicKind::LastResort);
  }
};

}  // namespace weft::base

namespace weft::link {

// Covers every layer's messages. Raise it with any change to them.
inline constexpr uint16_t kWireVersion = 8;

inline constexpr size_t kMaxRails = fabric::kMaxMembers + 2;  // so that a full device has standbys too
inline constexpr size_t kMaxLanes = 32;
inline constexpr size_t kMaxReasonBytes = 512;

// Counters of 32 bits start here, so that every run crosses their wrap.
inline constexpr uint32_t kCounterStart = UINT32_MAX - 2;

using IpAddresses = base::StaticVector<base::IpAddress, fabric::kMaxNics>;

// ---- On the bootstrap channel: a Preamble, then a Hello or a HelloReply.

// Its layout is the same in every version, so that unequal versions can name each other.
struct Preamble {
  uint16_t version = kWireVersion;
  uint64_t device = 0;    // the random id of the device that listens; only those who were given its handle know it
  uint64_t listener = 0;  // the listener that the connecting side is after, or zero

  static void fields(auto& self, auto& io) { io(self.version, self.device, self.listener); }
};

// What two devices must agree on before they talk.
struct WireConfig {
  std::string protocol;
  std::string provider;  // its wire family
  uint32_t eagerBytes = 0;
  std::string ncclInputs;  // see Setup

  static void fields(auto& self, auto& io) { io(self.protocol, self.provider, self.eagerBytes, self.ncclInputs); }
};

// Where a device receives control packets.
struct ControlAddresses {
  static constexpr uint8_t kType = 8;  // as a message of its own, which goes with heartbeats until they confirm it

  uint64_t version = 0;  // grows whenever an endpoint is replaced
  base::StaticVector<fabric::Address, fabric::kMaxNics> byNic;

  static void fields(auto& self, auto& io) { io(self.version, self.byNic); }
};

// What one device tells a peer about itself.
struct PeerInfo {
  uint64_t device = 0;
  uint64_t cookie = 0;      // random; the peer puts it on every packet, which says whom the packet is from
  uint64_t generation = 0;  // grows when the device gives up on a peer and later meets it again
  stats::Identity identity;
  WireConfig config;
  uint8_t workers = 0;
  uint16_t bootstrapPort = 0;
  IpAddresses bootstrapAddresses;
  base::StaticVector<fabric::Nic, fabric::kMaxNics> nics;
  ControlAddresses control;
  bool wantsFewRails = false;  // its descriptors are running low

  static void fields(auto& self, auto& io) {
    io(self.device, self.cookie, self.generation, self.identity, self.config, self.workers, self.bootstrapPort,
       self.bootstrapAddresses, self.nics, self.control, self.wantsFewRails);
    io.require(!self.nics.empty() && self.nics.size() == self.control.byNic.size());
  }
};

struct Hello {
  uint64_t knownCookie = 0;  // the listening device's, if the two are connected and this only replaces a lost socket
  PeerInfo info;

  static void fields(auto& self, auto& io) { io(self.knownCookie, self.info); }
};

struct HelloReply {
  enum class Outcome : uint8_t {
    Accepted,
    WrongDevice,  // some other device listens at this TCP port now
    GivenUp,      // the listening device has declared the connecting one failed
    Mismatch,     // their WireConfigs differ
  };

  Outcome outcome = Outcome::WrongDevice;
  PeerInfo info;  // with Accepted and Mismatch

  static void fields(auto& self, auto& io) {
    io(self.outcome);
    io.require(self.outcome <= Outcome::Mismatch);
    if (self.outcome == Outcome::Accepted || self.outcome == Outcome::Mismatch) io(self.info);
  }
};

// ---- On the control endpoints: a PacketHeader and, unless the packet only acknowledges, a type byte and a message.

struct PacketHeader {
  static constexpr size_t kBytes = 29;

  uint64_t cookie = 0;
  uint64_t sequence = 0;      // from 1; 0 for a packet that is neither acknowledged nor sent again
  uint64_t acknowledged = 0;  // every packet up to this one has arrived
  // These two are zero unless the traits say needsChecksums.
  uint32_t checksum = 0;  // of all that follows it
  uint8_t rail = 0;       // in the sender's numbering: the one to blame if the checksum is wrong

  static void fields(auto& self, auto& io) {
    io(self.checksum, self.rail, self.cookie, self.sequence, self.acknowledged);
  }
};

// The high four bits of a message's type say whom it is for: the link layer, or one of a peer's clients.
enum class Addressee : uint8_t { Link, Comms, BulkSender, BulkReceiver };
inline constexpr size_t kAddressees = 4;

constexpr uint8_t messageType(Addressee to, uint8_t number) {
  return static_cast<uint8_t>(static_cast<unsigned>(to) << 4 | number);
}
constexpr size_t addresseeOf(uint8_t type) { return type >> 4; }

// What a device's heartbeats say about it, to all its peers alike.
struct DeviceStatus {
  fabric::NicSet withoutCarrier = 0;
  bool crowded = false;                            // it is busy with so many peers that they may congest its NICs
  fabric::Supply supply = fabric::Supply::Plenty;  // connections that peers make take its descriptors too

  static void fields(auto& self, auto& io) {
    io(self.withoutCarrier, self.crowded, self.supply);
    io.require(self.supply <= fabric::Supply::Critical);
  }
};

// What has come from the addressee on one of its rails.
struct RailEcho {
  uint64_t round = 0;             // the latest
  uint32_t damaged = 0;           // packets with a wrong checksum, in all
  uint32_t heldMicroseconds = 0;  // since that round came

  static void fields(auto& self, auto& io) { io(self.round, self.damaged, self.heldMicroseconds); }
};

// One packet of a train, by which a RailTest measures a rail. Padding follows.
struct Probe {
  static constexpr uint8_t kType = 7;
  uint8_t test = 0;    // the rail under test, in the sender's numbering
  uint8_t count = 0;   // of packets in the train
  uint64_t train = 0;  // grows with each one

  static void fields(auto& self, auto& io) {
    io(self.test, self.count, self.train);
    io.require(self.test < kMaxRails);
  }
};

// What has arrived of a test's latest train.
struct ProbeEcho {
  uint8_t test = 0;
  uint8_t arrived = 0;
  uint64_t train = 0;
  uint32_t microseconds = 0;  // from the first packet to the latest

  static void fields(auto& self, auto& io) {
    io(self.test, self.arrived, self.train, self.microseconds);
    io.require(self.test < kMaxRails);
  }
};

// A rail that the sender blames, with the fault if it is certain of one. A fault in one direction harms both, since the
// transport's acknowledgements go the other way.
struct FaultyRail {
  uint8_t from = 0;  // the sender's
  uint8_t to = 0;
  RailFault fault = RailFault::None;
  uint16_t passingMtu = 0;  // see Finding
  uint16_t failingMtu = 0;
  bool isDown = false;  // not even its heartbeats arrive

  static void fields(auto& self, auto& io) {
    io(self.from, self.to, self.fault, self.passingMtu, self.failingMtu, self.isDown);
    io.require(self.fault <= RailFault::Corrupting);
  }
};

// Heartbeats go out in numbered rounds, one on every rail at once. A round is sent again when there is urgent news.
struct Heartbeat {
  static constexpr uint8_t kType = 1;
  enum class Urgency : uint8_t {
    None,    // it needs no answer, being one itself
    Answer,  // answer with a round, at the usual pace
    AtOnce,  // the sender cannot use this rail until it has the echo
  };

  uint8_t rail = 0;  // in the sender's numbering; the receiver only echoes it
  uint8_t fromNic = 0;
  uint8_t toNic = 0;
  Urgency urgency = Urgency::None;
  uint16_t idleIntervalMs = 0;  // the least time that the sender wants between rounds while nothing is in flight
  uint64_t round = 0;
  uint64_t knownAddresses = 0;  // the version of the receiver's ControlAddresses that the sender has
  DeviceStatus status;
  base::StaticVector<RailEcho, kMaxRails> echoes;  // by the receiver's numbering of rails
  base::StaticVector<ProbeEcho, kMaxRails> probeEchoes;
  base::StaticVector<FaultyRail, kMaxRails> faulty;
  // Counts the connections that the sender has given up, perhaps in mid-packet, by the receiver's NIC.
  base::StaticVector<uint8_t, fabric::kMaxNics> abandoned;

  static void fields(auto& self, auto& io) {
    io(self.rail, self.fromNic, self.toNic, self.urgency, self.idleIntervalMs, self.round, self.knownAddresses,
       self.status, self.echoes, self.probeEchoes, self.faulty, self.abandoned);
    io.require(self.rail < kMaxRails && self.fromNic < fabric::kMaxNics && self.urgency <= Urgency::AtOnce);
  }
};

// Messages with consecutive sequence numbers in one packet, which itself has none. Each follows, after its length.
struct Bundle {
  static constexpr uint8_t kType = 6;
  using Length = uint32_t;
  uint64_t firstSequence = 0;

  static void fields(auto& self, auto& io) { io(self.firstSequence); }
};

// Lanes run one way, and their sender numbers them. The epoch grows each time that the lane is opened again.
struct LaneId {
  uint8_t index = 0;
  uint32_t epoch = 0;

  bool operator==(const LaneId&) const = default;
  static void fields(auto& self, auto& io) {
    io(self.index, self.epoch);
    io.require(self.index < kMaxLanes);
  }
};

// Sender to receiver.
struct OpenLane {
  static constexpr uint8_t kType = 2;
  LaneId lane;
  uint8_t nic = 0;  // the receiver's
  fabric::Address sender;
  bool extra = false;  // the sender has another lane, so the receiver may decline this one
  uint8_t worker = 0;  // lanes with consecutive numbers should get different workers

  static void fields(auto& self, auto& io) { io(self.lane, self.nic, self.sender, self.extra, self.worker); }
};

// Sender to receiver: nothing more will be posted on the lane. Once the receiver has read this, nothing more
// lands from the lane: it fences, unless the lane is clean and shares its endpoint.
struct CloseLane {
  static constexpr uint8_t kType = 3;
  LaneId lane;
  bool clean = false;  // every post was delivered, so an endpoint that other lanes share can stay open

  static void fields(auto& self, auto& io) { io(self.lane, self.clean); }
};

// Receiver to sender.
struct LaneReady {
  static constexpr uint8_t kType = 4;
  LaneId lane;
  fabric::Address receiver;

  static void fields(auto& self, auto& io) { io(self.lane, self.receiver); }
};

// Receiver to sender: it has closed the lane's endpoint, declines the lane, or could not open it.
struct LaneLost {
  static constexpr uint8_t kType = 5;
  LaneId lane;
  std::string reason;  // why it could not be opened

  static void fields(auto& self, auto& io) { io(self.lane, self.reason); }
};

}  // namespace weft::link
