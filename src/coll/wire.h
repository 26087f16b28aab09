// What ranks, their coordinator and reducers say to one another. Except for a ShardHeader, each message is its type
// and then its fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "base/codec.h"
#include "base/settings.h"
#include "base/text.h"
#include "coll/shards.h"
#include "weft/collective.h"

namespace weft::coll {

// Of everything here. It stands in the handle, and in the first words to and from an aggregator.
inline constexpr uint16_t kCollVersion = 2;
inline constexpr size_t kMaxReasonBytes = 700;

using Tag = int;
inline constexpr Tag kNoteTag = 0;
inline constexpr Tag kHeaderTag = 1;
inline constexpr Tag kPayloadTag = 2;

// Aggregators go by random numbers, since ranks may know them by different addresses.
using AggregatorId = uint64_t;
inline constexpr AggregatorId kNoAggregator = 0;

struct AggregatorIds {
  std::vector<AggregatorId> values;

  static void fields(auto& self, auto& io) {
    auto count = static_cast<uint16_t>(self.values.size());
    io(count);
    if (!io.require(count <= base::kMaxAggregators)) return;
    if constexpr (!std::is_const_v<std::remove_reference_t<decltype(self)>>) self.values.resize(count);
    for (auto& id : self.values) io(id);
  }
};

// Why something ended, for another rank's log.
struct Reason {
  Status status = Status::RemoteError;
  std::string text;

  static Reason of(const Error& error) { return {error.status, error.message.substr(0, kMaxReasonBytes)}; }
  [[nodiscard]] Error error() const { return {status, base::printable(text)}; }

  static void fields(auto& self, auto& io) {
    io(self.status, self.text);
    io.require(self.status != Status::Ok && self.status <= Status::RemoteError);
  }
};

// The first message on every comm.
struct Hello {
  enum class Purpose : uint8_t { Coordination, Reduction, Return };

  static constexpr uint8_t kType = 1;
  Purpose purpose = Purpose::Return;
  uint64_t line = 0;  // the dialler's name for it
  Seat seat;
  Handle returnTo{};

  static void fields(auto& self, auto& io) {
    io(self.purpose, self.line, self.seat.rank, self.seat.ranks);
    io.raw(self.returnTo.data(), self.returnTo.size());
    io.require(self.purpose <= Purpose::Return);
  }
};

// From a rank to the coordinator.

struct Join {
  static constexpr uint8_t kType = 2;
  base::CollNetMode mode = base::CollNetMode::Auto;
  bool knowsAggregators = false;
  bool takesGpuMemory = false;
  bool prefersBulk = false;

  static void fields(auto& self, auto& io) {
    io(self.mode, self.knowsAggregators, self.takesGpuMemory, self.prefersBulk);
    io.require(self.mode <= base::CollNetMode::Off);
  }
};

// Answers a Muster.
struct Report {
  static constexpr uint8_t kType = 3;
  uint32_t epoch = 0;
  AggregatorIds reached;
  uint64_t reducerBytes = 0;    // the least that one of them offers
  uint64_t finished = 0;        // shards whose result this rank has
  uint64_t replayableFrom = 0;  // the first shard from which on it can supply its inputs again
  bool wrongToken = false;
  std::string misses;  // why it did not reach the others

  static void fields(auto& self, auto& io) {
    io(self.epoch, self.reached, self.reducerBytes, self.finished, self.replayableFrom, self.wrongToken, self.misses);
  }
};

struct Trouble {
  static constexpr uint8_t kType = 4;
  uint32_t epoch = 0;
  AggregatorId culprit = kNoAggregator;  // without one, the group ends
  Reason reason;

  static void fields(auto& self, auto& io) { io(self.epoch, self.culprit, self.reason); }
};

// The rank has closed its comm with nothing unfinished. It stays for as long as another may need its inputs again.
struct Leaving {
  static constexpr uint8_t kType = 5;
  uint64_t finished = 0;

  static void fields(auto& self, auto& io) { io(self.finished); }
};

// Answers Closing, once the rank has those results too.
struct Settled {
  static constexpr uint8_t kType = 6;

  static void fields(auto&, auto&) {}
};

// From the coordinator to every rank.

// Stop, drop all reducers, dial afresh, and report.
struct Muster {
  static constexpr uint8_t kType = 7;
  uint32_t epoch = 0;
  uint64_t group = 0;
  bool embedded = false;
  AggregatorId lost = kNoAggregator;

  static void fields(auto& self, auto& io) { io(self.epoch, self.group, self.embedded, self.lost); }
};

struct Verdict {
  static constexpr uint8_t kType = 8;
  AggregatorIds aggregators;  // none for embedded reducers
  Shape shape;
  uint32_t slots = 0;
  uint64_t from = 0;    // the first shard to send
  std::string warning;  // of aggregators that were left out or lost

  static void fields(auto& self, auto& io) {
    io(self.aggregators, self.shape, self.slots, self.from, self.warning);
    io.require(self.shape.valid() && self.slots >= 1 && self.slots <= kMaxSlots);
  }
};

// A rank is leaving, so there will be no shards beyond these.
struct Closing {
  static constexpr uint8_t kType = 9;
  uint64_t finished = 0;

  static void fields(auto& self, auto& io) { io(self.finished); }
};

// Also from a reducer to its ranks. InvalidUsage then means that no other reducer would do better.
struct End {
  static constexpr uint8_t kType = 10;
  Reason reason;
  bool orderly = false;  // a rank has left, and every rank has the results that it was owed

  static void fields(auto& self, auto& io) { io(self.reason, self.orderly); }
};

// From a rank to a reducer.

struct Start {
  static constexpr uint8_t kType = 11;
  uint32_t slots = 0;
  uint32_t limitBytes = 0;

  bool operator==(const Start&) const = default;
  static void fields(auto& self, auto& io) {
    io(self.slots, self.limitBytes);
    io.require(self.slots >= 1 && self.slots <= kMaxSlots && self.limitBytes >= kShardAlignment &&
               self.limitBytes <= kMostShardLimit && self.limitBytes % kShardAlignment == 0);
  }
};

struct Farewell {
  static constexpr uint8_t kType = 12;

  static void fields(auto&, auto&) {}
};

// Every rank sends one for every shard, beside the bytes that it gives, if only none. It gets back those that it takes.
struct ShardHeader {
  static constexpr size_t kBytes = 64;  // at most
  uint64_t index = 0;                   // among all of the group's shards
  Collective collective;
  Range range;
  bool hasResult = false;  // the rank is only supplying its input again, for the others

  static void fields(auto& self, auto& io) {
    auto& call = self.collective;
    io(self.index, call.kind, call.type, call.reduction, call.bytesPerRank, call.windowOffset, call.windowBytes);
    io(self.range.offset, self.range.bytes, self.hasResult);
  }
};

// Over plain TCP, at the address where an aggregator listens. Each starts with an Opening in place of a type.

struct Opening {
  static constexpr uint32_t kMagic = 0x47474157;  // "WAGG"
  uint32_t magic = kMagic;
  uint16_t version = kCollVersion;

  static void fields(auto& self, auto& io) {
    io(self.magic, self.version);
    io.require(self.magic == kMagic);
  }
};

struct Knock {
  std::string token;
  uint64_t group = 0;
  uint32_t epoch = 0;
  uint32_t ranks = 0;
  uint32_t limitBytes = 0;  // the least that the group can work with

  static void fields(auto& self, auto& io) {
    io(self.token, self.group, self.epoch, self.ranks, self.limitBytes);
    io.require(self.ranks >= 1 && self.ranks <= kMaxRanks && self.limitBytes <= kMostShardLimit);
  }
};

struct Answer {
  enum class Kind : uint8_t { Welcome, WrongToken, Refusal };

  Kind kind = Kind::Refusal;
  AggregatorId aggregator = kNoAggregator;
  uint64_t reducerBytes = 0;
  Handle handle{};
  std::string refusal;

  static void fields(auto& self, auto& io) {
    io(self.kind, self.aggregator, self.reducerBytes);
    io.raw(self.handle.data(), self.handle.size());
    io(self.refusal);
    io.require(self.kind <= Kind::Refusal && (self.kind != Kind::Welcome || self.aggregator != kNoAggregator));
  }
};

// A Verdict that names every aggregator is the longest.
inline constexpr size_t kMaxNoteBytes = base::kMaxAggregators * sizeof(AggregatorId) + kMaxReasonBytes + 64;

template <class... Parts>
std::vector<std::byte> encode(const Parts&... parts) {
  std::vector<std::byte> bytes(kMaxNoteBytes);
  base::Writer writer(bytes);
  writer(parts...);
  return {bytes.data(), writer.rest().data()};
}

// Hands a note to the overload of `handle` for its type. False if it is none of Messages, or if `handle` says so.
template <class... Messages, class Handler>
bool dispatch(std::span<const std::byte> note, Handler handle) {
  base::Reader reader(note);
  const std::optional<uint8_t> type = reader.read<uint8_t>();
  return ((type == Messages::kType && base::decodeInto<Messages>(reader, handle)) || ...);
}

}  // namespace weft::coll
