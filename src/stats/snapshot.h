// What a process publishes for `weft stats`. Each counter runs from the creation of its device, peer or group.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/codec.h"
#include "stats/counters.h"

namespace weft::stats {

// Raise it with every change to these structs.
inline constexpr uint32_t kSnapshotVersion = 2;

// For the age of a request, zero means that none is pending.
using Nanoseconds = uint64_t;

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

  static void fields(auto& self, auto& io) {
    io(self.nic, self.peerNic, self.state, self.counters);
    io.require(self.state <= State::Suspect);
  }
};

struct Peer {
  uint64_t id = 0;  // a device numbers its peers from 1, and never uses a number again
  std::string host;
  std::string address;  // of its bootstrap listener, with the port
  uint32_t comms = 0;
  Traffic traffic;
  Nanoseconds oldestSend = 0;
  Nanoseconds oldestReceive = 0;
  Nanoseconds silence = 0;  // since the first heartbeat that it has not answered
  WireVector<Rail> rails;

  [[nodiscard]] RailCounters allRails() const {
    RailCounters sum;
    for (const Rail& rail : rails) sum += rail.counters;
    return sum;
  }
  static void fields(auto& self, auto& io) {
    io(self.id, self.host, self.address, self.comms, self.traffic, self.oldestSend, self.oldestReceive, self.silence,
       self.rails);
  }
};

struct DeviceSnapshot {
  uint32_t index = 0;
  std::string name;
  uint16_t port = 0;  // of its bootstrap listener
  // These two include the peers that are gone.
  Traffic traffic;
  RailCounters allRails;
  WireVector<Peer> peers;

  static void fields(auto& self, auto& io) {
    io(self.index, self.name, self.port, self.traffic, self.allRails, self.peers);
  }
};

// A CollNet group, as one of its ranks or an aggregator sees it.
struct Group {
  std::string id;     // unique in this process
  uint32_t rank = 0;  // not in an aggregator
  uint32_t ranks = 0;
  std::string reducers;      // as in "3 aggregators"; not in an aggregator
  uint64_t memoryBytes = 0;  // only in an aggregator
  Collectives finished;
  Nanoseconds oldestCollective = 0;

  static void fields(auto& self, auto& io) {
    io(self.id, self.rank, self.ranks, self.reducers, self.memoryBytes, self.finished, self.oldestCollective);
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
  uint32_t pid = 0;  // in the process's own PID namespace
  std::string job;   // the launcher's names for the job and the rank, or empty
  std::string rank;
  std::string provider;
  std::string protocol;
  std::string listensAt;     // empty unless it is an aggregator
  uint64_t memoryBytes = 0;  // that an aggregator may use
  WireVector<DeviceSnapshot> devices;
  CollNet collNet;

  static void fields(auto& self, auto& io) {
    io(self.takenAt, self.startedAt, self.pid, self.job, self.rank, self.provider, self.protocol, self.listensAt,
       self.memoryBytes, self.devices, self.collNet);
  }
};

}  // namespace weft::stats
