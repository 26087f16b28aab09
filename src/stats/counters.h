// Counters. They are not atomic: each lives in the object that it describes, under that object's lock.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "weft/collective.h"

namespace weft::stats {

using Nanoseconds = uint64_t;

inline Nanoseconds nanoseconds(std::chrono::nanoseconds time) {
  return time.count() > 0 ? static_cast<Nanoseconds>(time.count()) : 0;
}
inline double inSeconds(Nanoseconds time) { return static_cast<double>(time) / 1e9; }

// A wait for a living peer is logged once it has lasted this long.
inline std::chrono::nanoseconds longWait(std::chrono::nanoseconds peerTimeout) {
  return peerTimeout.count() > 0 ? peerTimeout : std::chrono::seconds(60);
}

struct Flow {
  uint64_t messages = 0;
  uint64_t bytes = 0;

  void count(size_t messageBytes) {
    ++messages;
    bytes += messageBytes;
  }
  void operator+=(const Flow& other) {
    messages += other.messages;
    bytes += other.bytes;
  }
  static void fields(auto& self, auto& io) { io(self.messages, self.bytes); }
};

// The stripes that were packed and delivered.
struct Packed {
  uint64_t bytes = 0;
  uint64_t wireBytes = 0;

  [[nodiscard]] uint64_t savedBytes() const { return bytes - wireBytes; }
  void operator+=(const Packed& other) {
    bytes += other.bytes;
    wireBytes += other.wireBytes;
  }
  static void fields(auto& self, auto& io) { io(self.bytes, self.wireBytes); }
};

// Messages count when their request is reported done.
struct Traffic {
  Flow sent;
  Flow received;
  Packed packed;  // of what was sent

  void operator+=(const Traffic& other) {
    sent += other.sent;
    received += other.received;
    packed += other.packed;
  }
  static void fields(auto& self, auto& io) { io(self.sent, self.received, self.packed); }
};

struct RailCounters {
  uint64_t deliveredBytes = 0;    // of stripes and sequenced packets, including the packets' headers
  uint64_t retransmissions = 0;   // stripes and packets that were abandoned on this rail and queued again
  uint64_t failovers = 0;         // times that the rail was marked down while another rail worked
  uint64_t checksumFailures = 0;  // stripes and packets that were sent on this rail and arrived damaged

  void operator+=(const RailCounters& other) {
    deliveredBytes += other.deliveredBytes;
    retransmissions += other.retransmissions;
    failovers += other.failovers;
    checksumFailures += other.checksumFailures;
  }
  static void fields(auto& self, auto& io) {
    io(self.deliveredBytes, self.retransmissions, self.failovers, self.checksumFailures);
  }
};

// Time in all. The first two count while the caller tests a request that is unfinished, and never both at once.
struct PeerWaits {
  Nanoseconds forPeer = 0;       // it had not posted its side
  Nanoseconds forTransfers = 0;  // it had, and the data was on its way in either direction
  Nanoseconds sending = 0;       // our data was on its way to it, whether or not the caller waited

  static void fields(auto& self, auto& io) { io(self.forPeer, self.forTransfers, self.sending); }
};

struct DeviceWaits {
  Nanoseconds total = 0;         // during which the caller waited for any peer or transfer
  Nanoseconds longestEnded = 0;  // the longest single wait that is over
  // How long ago a send and a receive last finished; zero if none has.
  Nanoseconds sinceSent = 0;
  Nanoseconds sinceReceived = 0;

  static void fields(auto& self, auto& io) { io(self.total, self.longestEnded, self.sinceSent, self.sinceReceived); }
};

// Indexed by CollectiveKind.
inline constexpr std::array kCollectiveNames{"all-reduce", "all-gather", "reduce-scatter"};

struct Collectives {
  std::array<uint64_t, kCollectiveNames.size()> byKind{};
  uint64_t bytes = 0;

  // Counts one finished piece. The collective itself is counted with its last piece.
  void count(const Collective& collective, uint64_t offset, uint64_t length) {
    if (offset + length == collective.windowBytes) ++byKind.at(static_cast<size_t>(collective.kind));
    bytes += length;
  }
  [[nodiscard]] uint64_t total() const { return byKind[0] + byKind[1] + byKind[2]; }
  void operator+=(const Collectives& other) {
    for (size_t kind = 0; kind < byKind.size(); ++kind) byKind[kind] += other.byKind[kind];
    bytes += other.bytes;
  }
  static void fields(auto& self, auto& io) { io(self.byKind[0], self.byKind[1], self.byKind[2], self.bytes); }
};

// The one-sided operations that a process has finished, and the signals that others have sent to it.
struct OneSided {
  uint64_t puts = 0;
  uint64_t putBytes = 0;
  uint64_t gets = 0;
  uint64_t getBytes = 0;
  uint64_t signalsSent = 0;
  uint64_t signalsReceived = 0;

  void operator+=(const OneSided& other) {
    puts += other.puts;
    putBytes += other.putBytes;
    gets += other.gets;
    getBytes += other.getBytes;
    signalsSent += other.signalsSent;
    signalsReceived += other.signalsReceived;
  }
  static void fields(auto& self, auto& io) {
    io(self.puts, self.putBytes, self.gets, self.getBytes, self.signalsSent, self.signalsReceived);
  }
};

// Defined in snapshot.h.
struct CollNet;
struct DeviceSnapshot;
struct Peer;
struct Rail;  // NOLINT(bugprone-forward-declaration-namespace): the tool has a Rail of its own

}  // namespace weft::stats
