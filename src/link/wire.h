// The link layer's wire format. docs/architecture.md shows how the messages follow one another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/codec.h"
#include "base/ip_address.h"
#include "fabric/fabric.h"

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
  static void fields(auto& self, auto& io) { io(self.name, self.ip, self.prefixBits, self.speedMbps); }
};

}  // namespace weft::base

namespace weft::link {

// Covers every layer's messages. Raise it with any change to them.
inline constexpr uint16_t kWireVersion = 5;

inline constexpr size_t kMaxRails = 8;
inline constexpr size_t kMaxLanes = 32;
inline constexpr size_t kMaxReasonBytes = 512;

// Counters of 32 bits start here, so that every run crosses their wrap.
inline constexpr uint32_t kCounterStart = UINT32_MAX - 2;

using IpAddresses = base::StaticVector<base::IpAddress, fabric::kMaxNics>;

// ---- On the bootstrap channel: a Preamble, then a Hello or a Reply.

// Its layout is the same in every version, so that unequal versions can name each other.
struct Preamble {
  uint16_t version = kWireVersion;
  uint64_t device = 0;    // the device that was dialled; only those who were given its handle know it
  uint64_t listener = 0;  // the listener that the dialler is after

  static void fields(auto& self, auto& io) { io(self.version, self.device, self.listener); }
};

// What one device tells another about itself.
struct PeerInfo {
  uint64_t device = 0;
  uint64_t token = 0;       // to be put on every packet sent to this device
  uint64_t generation = 0;  // orders the cards that this device gives one peer, should it start over
  std::string host;
  std::string dialect;     // protocol, provider family and eager limit, which must be equal
  std::string ncclInputs;  // see Setup
  uint8_t workers = 0;
  uint16_t bootstrapPort = 0;
  IpAddresses bootstrapAddresses;
  base::StaticVector<fabric::Nic, fabric::kMaxNics> nics;
  base::StaticVector<fabric::Address, fabric::kMaxNics> controlEndpoints;  // one per NIC

  static void fields(auto& self, auto& io) {
    io(self.device, self.token, self.generation, self.host, self.dialect, self.ncclInputs, self.workers,
       self.bootstrapPort, self.bootstrapAddresses, self.nics, self.controlEndpoints);
    io.require(!self.nics.empty() && self.nics.size() == self.controlEndpoints.size());
  }
};

struct Hello {
  uint64_t knownToken = 0;  // from the dialled device's PeerInfo, if this only mends a lost socket
  PeerInfo info;

  static void fields(auto& self, auto& io) { io(self.knownToken, self.info); }
};

struct Reply {
  enum class Verdict : uint8_t {
    Welcome,
    Stranger,   // some other device listens at this endpoint now
    Forgotten,  // the dialled device has given up on the dialler
    Mismatch,   // the dialects differ
  };

  Verdict verdict = Verdict::Stranger;
  PeerInfo info;  // with Welcome and Mismatch

  static void fields(auto& self, auto& io) {
    io(self.verdict);
    io.require(self.verdict <= Verdict::Mismatch);
    if (self.verdict == Verdict::Welcome || self.verdict == Verdict::Mismatch) io(self.info);
  }
};

// ---- On the control endpoints: a PacketHeader and, unless the packet only acknowledges, a type byte and a message.

struct PacketHeader {
  static constexpr size_t kBytes = 24;

  uint64_t token = 0;
  uint64_t sequence = 0;      // from 1; 0 for a packet that is not replayed
  uint64_t acknowledged = 0;  // every packet up to this one has arrived

  static void fields(auto& self, auto& io) { io(self.token, self.sequence, self.acknowledged); }
};

// Types below this belong to the link layer.
inline constexpr uint8_t kFirstSessionType = 16;

// A heartbeat. One round of them goes out on all rails at once.
struct Heartbeat {
  static constexpr uint8_t kType = 1;
  enum class Urgency : uint8_t {
    None,    // itself only an answer
    Answer,  // answer with a round, at the usual pace
    Probe,   // answer at once: this rail is waiting to be put to use
  };

  uint8_t rail = 0;  // in the sender's numbering, which the receiver need not understand
  uint8_t fromNic = 0;
  uint8_t toNic = 0;
  Urgency urgency = Urgency::None;
  uint16_t idleIntervalMs = 0;  // how seldom the sender wishes to be asked while nothing is in flight
  uint64_t round = 0;
  base::StaticVector<uint64_t, kMaxRails> echoes;  // the latest round heard on each of the receiver's rails

  static void fields(auto& self, auto& io) {
    io(self.rail, self.fromNic, self.toNic, self.urgency, self.idleIntervalMs, self.round, self.echoes);
    io.require(self.rail < kMaxRails && self.fromNic < fabric::kMaxNics && self.urgency <= Urgency::Probe);
  }
};

// Messages with consecutive sequence numbers in one packet, which itself has none. Each follows, behind its length.
struct Bundle {
  static constexpr uint8_t kType = 6;
  using Length = uint32_t;
  uint64_t firstSequence = 0;

  static void fields(auto& self, auto& io) { io(self.firstSequence); }
};

// One life of one lane. Lanes run one way; the sender numbers them.
struct LaneName {
  uint8_t index = 0;
  uint32_t epoch = 0;

  bool operator==(const LaneName&) const = default;
  static void fields(auto& self, auto& io) {
    io(self.index, self.epoch);
    io.require(self.index < kMaxLanes);
  }
};

// Sender to receiver.
struct OpenLane {
  static constexpr uint8_t kType = 2;
  LaneName lane;
  uint8_t nic = 0;  // the receiver's
  fabric::Address sender;
  bool extra = false;  // only for speed, so the receiver may decline it

  static void fields(auto& self, auto& io) { io(self.lane, self.nic, self.sender, self.extra); }
};

// Sender to receiver: nothing more will be posted. The receiver fences before it reads the next message.
struct FenceLane {
  static constexpr uint8_t kType = 3;
  LaneName lane;
  bool clean = false;  // all that was posted was delivered, so a shared endpoint can stay open

  static void fields(auto& self, auto& io) { io(self.lane, self.clean); }
};

// Receiver to sender.
struct LaneReady {
  static constexpr uint8_t kType = 4;
  LaneName lane;
  fabric::Address receiver;

  static void fields(auto& self, auto& io) { io(self.lane, self.receiver); }
};

// Receiver to sender: it has fenced the lane, declines it, or could not open it.
struct LaneLost {
  static constexpr uint8_t kType = 5;
  LaneName lane;
  std::string reason;  // why it could not be opened

  static void fields(auto& self, auto& io) { io(self.lane, self.reason); }
};

}  // namespace weft::link
