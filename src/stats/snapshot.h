// What a process publishes for `weft stats`. Each counter runs from the creation of its device, peer or group.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/codec.h"
#include "stats/counters.h"
#include "stats/identity.h"

namespace weft::stats {

// Raise it with every change to these structs.
inline constexpr uint32_t kSnapshotVersion = 4;

// A vector that the codec can encode: a 32-bit count, then the elements.
template <class T>
struct WireVector : std::vector<T> {
  static void fields(const WireVector& self, base::Writer& io) {
    io(static_cast<uint32_t>(self.size()));
    for (const T& element : self) io(element);
  }
  static void fields(WireVector& self, base::Reader& io) {
    for (uint32_t left = io.read<uint32_t>().value_or(0); left > 0 && io.ok(); --left) io(self.emplace_back());
  }
};

// One direction: from this device to the peer.
struct Rail {
  enum class State : uint8_t {
    Connecting,
    Up,
    Down,
    Standby,  // it works, and better rails carry the data
    Suspect,  // it answers, but is held down or faulty
  };

  std::string nic;
  std::string peerNic;
  State state = State::Connecting;
  RailCounters counters;
  Nanoseconds roundTrip = 0;  // the shortest of late, out on this rail and back on any; zero if unknown
  std::string fault{};        // as in "lossy"; empty unless one has been found

  static void fields(auto& self, auto& io) {
    io(self.nic, self.peerNic, self.state, self.counters, self.roundTrip, self.fault);
    io.require(self.state <= State::Suspect);
  }
};

inline std::string_view nameOf(Rail::State state) {
  constexpr std::array<std::string_view, 5> kNames{"connecting", "up", "down", "standby", "suspect"};
  return kNames.at(static_cast<size_t>(state));
}

// For the age of a request, zero means that none is pending.
struct Peer {
  uint64_t id = 0;       // a device numbers its peers from 1, and never uses a number again
  Identity identity;     // only its host, until the handshake is over
  std::string address;   // of its bootstrap listener, with the port
  bool isLocal = false;  // no link lies between us
  uint32_t comms = 0;
  Traffic traffic;
  Nanoseconds oldestSend = 0;
  Nanoseconds oldestReceive = 0;
  // For how long a comm has stood still because the peer has not posted its side of a send, or of a receive.
  Nanoseconds unmatchedSend = 0;
  Nanoseconds unmatchedReceive = 0;
  Nanoseconds untestedFor = 0;  // since the caller last tested any of those requests
  Nanoseconds undelivered = 0;  // for how long data has waited without any of it arriving
  PeerWaits waited;
  Nanoseconds silence = 0;  // since the first heartbeat that it has not answered
  WireVector<Rail> rails;

  [[nodiscard]] RailCounters allRails() const {
    RailCounters sum;
    for (const Rail& rail : rails) sum += rail.counters;
    return sum;
  }
  static void fields(auto& self, auto& io) {
    io(self.id, self.identity, self.address, self.isLocal, self.comms, self.traffic, self.oldestSend,
       self.oldestReceive, self.unmatchedSend, self.unmatchedReceive, self.untestedFor, self.undelivered, self.waited,
       self.silence, self.rails);
  }
};

// A peer that failed while comms to it were open.
struct LostPeer {
  Peer last;
  std::string reason;

  static void fields(auto& self, auto& io) { io(self.last, self.reason); }
};

struct DeviceSnapshot {
  uint32_t index = 0;
  std::string name;
  uint16_t port = 0;  // of its bootstrap listener
  // These three include the peers that are gone.
  Traffic traffic;
  RailCounters allRails;
  DeviceWaits waits;
  WireVector<Peer> peers;
  WireVector<LostPeer> lostPeers;  // the latest few, oldest first

  static void fields(auto& self, auto& io) {
    io(self.index, self.name, self.port, self.traffic, self.allRails, self.waits, self.peers, self.lostPeers);
  }
};

// A CollNet group, as one of its ranks or an aggregator sees it.
struct Group {
  std::string id;     // unique in this process
  uint64_t key = 0;   // the same in all its ranks and aggregators
  uint32_t rank = 0;  // not in an aggregator
  uint32_t ranks = 0;
  // These three are not in an aggregator.
  std::string reducers;  // as in "3 aggregators"
  uint32_t reducerCount = 0;
  uint32_t aggregatorCount = 0;  // zero if the ranks themselves reduce
  uint64_t memoryBytes = 0;      // only in an aggregator
  Collectives finished;
  Nanoseconds oldestCollective = 0;
  Nanoseconds stalled = 0;       // for how long collectives have been open without any finishing
  Nanoseconds waited = 0;        // during which any of the finished ones was open
  Nanoseconds longestEnded = 0;  // the longest part of that

  static void fields(auto& self, auto& io) {
    io(self.id, self.key, self.rank, self.ranks, self.reducers, self.reducerCount, self.aggregatorCount,
       self.memoryBytes, self.finished, self.oldestCollective, self.stalled, self.waited, self.longestEnded);
  }
};

struct CollNet {
  Collectives finished;  // including those of groups that are gone
  WireVector<Group> groups;

  static void fields(auto& self, auto& io) { io(self.finished, self.groups); }
};

struct Snapshot {
  Nanoseconds takenAt = 0;  // on the host's monotonic clock
  Nanoseconds startedAt = 0;
  Identity identity;
  Pod pod;
  std::string version;  // Weft's
  std::string libfabricVersion;
  std::string provider;
  std::string protocol;
  std::string listensAt;     // empty unless it is an aggregator
  uint64_t memoryBytes = 0;  // that an aggregator may use
  WireVector<DeviceSnapshot> devices;
  CollNet collNet;
  OneSided oneSided;

  static void fields(auto& self, auto& io) {
    io(self.takenAt, self.startedAt, self.identity, self.pod, self.version, self.libfabricVersion, self.provider,
       self.protocol, self.listensAt, self.memoryBytes, self.devices, self.collNet, self.oneSided);
  }
};

}  // namespace weft::stats
