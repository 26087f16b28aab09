// How collectives are cut into shards, and which bytes of each a rank sends and receives. All ranks compute the same.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/collective.h"

namespace weft::coll {

inline constexpr uint32_t kMaxRanks = 32768;
inline constexpr uint32_t kMaxSlots = 16;  // at one reducer, for one group; a slot holds one shard
inline constexpr uint32_t kShardAlignment = 128;
// The bounds on ShardPlan::shardLimit.
inline constexpr uint32_t kMinShardLimit = 4 * 1024;
inline constexpr uint32_t kMaxShardLimit = 256 * 1024;

struct RankInfo {
  uint32_t rank = 0;
  uint32_t ranks = 0;
};

// Bytes of a Collective's window, counted from its start.
struct Range {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  [[nodiscard]] uint64_t end() const { return offset + bytes; }
  [[nodiscard]] Range intersect(const Range& other) const;
  bool operator==(const Range&) const = default;
};

// The parts of `range` that are a rank's input and its output.
Range inputOf(uint32_t rank, const Collective& collective, const Range& range);
Range outputOf(uint32_t rank, const Collective& collective, const Range& range);

Result<void> validate(const Collective& collective, uint32_t ranks);
std::string describe(const Collective& collective);

// Fixed for the life of a group, so that a shard stays the same shard when it moves to another reducer.
struct ShardPlan {
  uint32_t shardsPerCall = 0;  // a collective is cut into this many shards,
  uint32_t minShardBytes = 0;  // unless they would be smaller than this (but see shardBytes for small calls)
  uint32_t shardLimit = 0;     // or larger than this
  uint32_t maxInFlight = 0;    // the most shards that a rank has sent without having their results

  [[nodiscard]] uint32_t shardBytes(uint64_t windowBytes) const;
  [[nodiscard]] bool valid() const;
  // Too little can be in flight to fill a link.
  [[nodiscard]] bool isShortOfMemory() const;

  bool operator==(const ShardPlan&) const = default;
  static void fields(auto& self, auto& io) {
    io(self.shardsPerCall, self.minShardBytes, self.shardLimit, self.maxInFlight);
  }
};

// How many of a group's shards a reducer gets, relative to the others.
using Share = uint8_t;
inline constexpr Share kFullShare = 32;

// Shard k goes to reducer order[k % order.size()]. Each reducer's turns are spread evenly. Empty if all shares are
// zero.
std::vector<uint16_t> orderOfReducers(std::span<const Share> shares);

struct Resources {
  uint32_t ranks = 0;
  uint32_t reducers = 0;
  uint64_t reducerBytes = 0;  // that each reducer may spend on this group
  bool prefersBulk = false;   // large messages travel faster than eager ones: on several rails, or with workers
};

// Each input is followed by room for its header, which also keeps the inputs out of one another's cache sets.
constexpr uint64_t inputStride(uint32_t shardLimit) { return uint64_t{shardLimit} + kShardAlignment; }
// A slot holds an input from each rank, and the result.
constexpr uint64_t slotBytes(uint32_t ranks, uint32_t shardLimit) { return (ranks + 1) * inputStride(shardLimit); }

// Empty if not even one slot for the smallest shard fits a reducer's memory.
std::optional<ShardPlan> choosePlan(const Resources& resources);
// How many slots each reducer needs to keep `maxInFlight` shards moving, as far as its memory allows. At least one.
uint32_t slotsFor(const ShardPlan& plan, const Resources& resources);

}  // namespace weft::coll
