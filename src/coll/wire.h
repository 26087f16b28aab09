// The messages between ranks, their coordinator and reducers. A control message is its kType and then its fields.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "base/codec.h"
#include "base/settings.h"
#include "coll/protocol.h"
#include "coll/shards.h"

namespace weft::coll {

inline constexpr size_t kMaxReasonBytes = 700;

using Tag = int;
inline constexpr Tag kControlTag = 0;
inline constexpr Tag kHeaderTag = 1;
inline constexpr Tag kPayloadTag = 2;

// At most one value for each aggregator.
template <class Value>
struct AggregatorList {
  std::vector<Value> values;

  static void fields(auto& self, auto& io) {
    auto count = static_cast<uint16_t>(self.values.size());
    io(count);
    if (!io.require(count <= base::kMaxAggregators)) return;
    if constexpr (!std::is_const_v<std::remove_reference_t<decltype(self)>>) self.values.resize(count);
    for (auto& value : self.values) io(value);
  }
};

using AggregatorIds = AggregatorList<AggregatorId>;

// An Error on the wire, for another rank's log.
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

// The first message on each of a Connection's two comms.
struct Hello {
  // Reverse marks the comm by which the accepting side connects back.
  enum class Purpose : uint8_t { Coordination, Reduction, Reverse };

  static constexpr uint8_t kType = 1;
  Purpose purpose = Purpose::Reverse;
  uint64_t connectionId = 0;  // chosen by the side that connects first
  RankInfo sender;
  Handle replyTo{};

  static void fields(auto& self, auto& io) {
    io(self.purpose, self.connectionId, self.sender.rank, self.sender.ranks);
    io.raw(self.replyTo.data(), self.replyTo.size());
    io.require(self.purpose <= Purpose::Reverse);
  }
};

// From a rank to the coordinator.

struct Join {
  static constexpr uint8_t kType = 2;
  base::CollNetMode mode = base::CollNetMode::Auto;
  uint16_t aggregators = 0;  // how many its settings have it use
  bool lacksTuner = false;   // NCCL would give CollNet even the calls that it slows down
  bool wantsTrial = false;   // the group is to be given up unless it proves faster than a ring
  bool takesGpuMemory = false;
  bool prefersBulk = false;  // as in Resources

  static void fields(auto& self, auto& io) {
    io(self.mode, self.aggregators, self.lacksTuner, self.wantsTrial, self.takesGpuMemory, self.prefersBulk);
    io.require(self.mode <= base::CollNetMode::Off);
  }
};

// Answers a Reconfigure: which reducers the rank has connected to, and how far it had got.
struct ConnectReport {
  static constexpr uint8_t kType = 3;
  uint32_t epoch = 0;
  AggregatorIds reached;
  uint64_t reducerBytes = 0;    // the least memory that one of `reached` offers
  uint64_t finished = 0;        // the number of shards whose result this rank has
  uint64_t cut = 0;             // the number of shards that it has sent
  uint64_t replayableFrom = 0;  // it can send its input again for this shard and all later ones
  bool wrongToken = false;
  std::string unreached;  // the other reducers, each with a reason

  static void fields(auto& self, auto& io) {
    io(self.epoch, self.reached, self.reducerBytes, self.finished, self.cut, self.replayableFrom, self.wrongToken,
       self.unreached);
  }
};

struct FailureReport {
  static constexpr uint8_t kType = 4;
  uint32_t epoch = 0;
  AggregatorId lost = kNoAggregator;  // the group can recover only if an aggregator is named
  Reason reason;

  static void fields(auto& self, auto& io) { io(self.epoch, self.lost, self.reason); }
};

// The rank has closed its comm with nothing unfinished. It stays until End, since others may need its inputs again.
struct Leaving {
  static constexpr uint8_t kType = 5;
  uint64_t finished = 0;

  static void fields(auto& self, auto& io) { io(self.finished); }
};

// Answers Closing, once the rank has the results of all the shards that Closing counts.
struct CaughtUp {
  static constexpr uint8_t kType = 6;

  static void fields(auto&, auto&) {}
};

// An aggregator of this epoch is stopping, or has ended, and the rank is not waiting for it yet.
struct Departure {
  static constexpr uint8_t kType = 13;
  uint32_t epoch = 0;
  AggregatorId aggregator = kNoAggregator;
  std::string warning;

  static void fields(auto& self, auto& io) { io(self.epoch, self.aggregator, self.warning); }
};

// The aggregators outside this epoch that the rank could use now. It replaces the rank's last such list.
struct Candidates {
  static constexpr uint8_t kType = 14;
  uint32_t epoch = 0;
  AggregatorIds aggregators;

  static void fields(auto& self, auto& io) { io(self.epoch, self.aggregators); }
};

// Answers Pause.
struct Paused {
  static constexpr uint8_t kType = 15;
  uint32_t epoch = 0;
  uint64_t cut = 0;  // as in ConnectReport

  static void fields(auto& self, auto& io) { io(self.epoch, self.cut); }
};

// Answers Drain.
struct Drained {
  static constexpr uint8_t kType = 16;
  uint32_t epoch = 0;

  static void fields(auto& self, auto& io) { io(self.epoch); }
};

// From the coordinator to every rank.

// Starts an epoch: stop sending, disconnect from all reducers, connect afresh, and send a ConnectReport.
struct Reconfigure {
  static constexpr uint8_t kType = 7;
  uint32_t epoch = 0;
  uint64_t group = 0;
  bool embedded = false;
  AggregatorIds aggregators;  // none in the first epoch, when a rank tries all that its settings name

  static void fields(auto& self, auto& io) { io(self.epoch, self.group, self.embedded, self.aggregators); }
};

// Completes a Reconfigure: the reducers of this epoch, and the shard at which all ranks resume.
struct NewView {
  static constexpr uint8_t kType = 8;
  AggregatorIds aggregators;  // none for embedded reducers
  ShardPlan plan;
  uint32_t slots = 0;  // at each reducer
  uint64_t resumeFrom = 0;
  std::string warning;    // about aggregators that were left out or lost
  uint64_t cutByAll = 0;  // some rank has not sent the shards from here on, so no rank has had a result of theirs
  bool pings = false;     // as in Start

  static void fields(auto& self, auto& io) {
    io(self.aggregators, self.plan, self.slots, self.resumeFrom, self.warning, self.cutByAll, self.pings);
    io.require(self.plan.valid() && self.slots >= 1 && self.slots <= kMaxSlots);
  }
};

// Send no new shard until Reshare or the next NewView, and answer with Paused.
struct Pause {
  static constexpr uint8_t kType = 17;

  static void fields(auto&, auto&) {}
};

// Ends a Pause. From that shard on, which no rank has sent yet, the aggregators get these shares.
struct Reshare {
  static constexpr uint8_t kType = 18;
  uint64_t from = 0;
  AggregatorList<Share> shares;  // in the order of the view

  static void fields(auto& self, auto& io) { io(self.from, self.shares); }
};

// Follows a Pause if the reducers are to change. Every rank has sent this many shards; answer once they are complete.
struct Drain {
  static constexpr uint8_t kType = 19;
  uint64_t shards = 0;

  static void fields(auto& self, auto& io) { io(self.shards); }
};

// A rank is leaving after `finished` shards, so no later shard can complete.
struct Closing {
  static constexpr uint8_t kType = 9;
  uint64_t finished = 0;

  static void fields(auto& self, auto& io) { io(self.finished); }
};

// A reducer also sends this to its ranks. InvalidUsage then means that another reducer would fail in the same way.
struct End {
  static constexpr uint8_t kType = 10;
  Reason reason;
  bool orderly = false;  // a rank has left, and every rank has caught up with it

  static void fields(auto& self, auto& io) { io(self.reason, self.orderly); }
};

// From a rank to a reducer.

// Precedes the first shard. All ranks must send the same.
struct Start {
  static constexpr uint8_t kType = 11;
  uint32_t slots = 0;
  uint32_t shardLimit = 0;
  bool pings = false;  // ranks may send Ping

  bool operator==(const Start&) const = default;
  static void fields(auto& self, auto& io) {
    io(self.slots, self.shardLimit, self.pings);
    io.require(self.slots >= 1 && self.slots <= kMaxSlots && self.shardLimit >= kShardAlignment &&
               self.shardLimit <= kMaxShardLimit && self.shardLimit % kShardAlignment == 0);
  }
};

// The reducer sends it back, to show that it is alive.
struct Ping {
  static constexpr uint8_t kType = 20;

  static void fields(auto&, auto&) {}
};

// The rank is about to disconnect on purpose.
struct Goodbye {
  static constexpr uint8_t kType = 12;

  static void fields(auto&, auto&) {}
};

// For every shard, each rank sends this header and its input, and receives its output. Both may be empty.
struct ShardHeader {
  static constexpr size_t kBytes = 64;  // at most
  uint64_t index = 0;                   // among all of the group's shards
  Collective collective;
  Range range;
  bool hasResult = false;  // the rank only resends its input for the others' sake, and wants no output

  static void fields(auto& self, auto& io) {
    auto& call = self.collective;
    io(self.index, call.kind, call.type, call.reduction, call.bytesPerRank, call.windowOffset, call.windowBytes);
    io(self.range.offset, self.range.bytes, self.hasResult);
  }
};

// The longest control message is a NewView that names every aggregator.
inline constexpr size_t kMaxControlBytes = base::kMaxAggregators * sizeof(AggregatorId) + kMaxReasonBytes + 128;

// Empty unless `bytes` is a well-formed control message of that type.
template <class Message>
std::optional<Message> decode(std::span<const std::byte> bytes) {
  base::Reader reader(bytes);
  return reader.read<uint8_t>() == Message::kType ? reader.read<Message>() : std::nullopt;
}

// Passes a control message to the overload of `handle` for its type. False if it is none of Messages.
template <class... Messages, class Handler>
bool dispatch(std::span<const std::byte> bytes, Handler handle) {
  const auto offer = [&](const auto& message) {
    if (message) handle(*message);
    return message.has_value();
  };
  return (offer(decode<Messages>(bytes)) || ...);
}

}  // namespace weft::coll
