// How collectives are cut into shards, and who gives and takes which bytes of each. All ranks work this out alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "weft/collective.h"
#include "weft/status.h"

namespace weft::coll {

inline constexpr uint32_t kMaxRanks = 32768;
inline constexpr uint32_t kMaxSlots = 16;  // shards of one rank at one reducer
inline constexpr uint32_t kShardAlignment = 128;
inline constexpr uint32_t kLeastShardLimit = 4 * 1024;
inline constexpr uint32_t kMostShardLimit = 256 * 1024;

struct Seat {
  uint32_t rank = 0;
  uint32_t ranks = 0;
};

// Bytes of a window, counted from its start.
struct Range {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  [[nodiscard]] uint64_t end() const { return offset + bytes; }
  [[nodiscard]] Range within(const Range& other) const;
  bool operator==(const Range&) const = default;
};

// The parts of `range` that a rank supplies and receives.
Range givenBy(uint32_t rank, const Collective& collective, const Range& range);
Range takenBy(uint32_t rank, const Collective& collective, const Range& range);

Result<void> validate(const Collective& collective, uint32_t ranks);
std::string describe(const Collective& collective);

// Fixed for the life of a group, so that a shard stays the same shard when it moves to another reducer.
struct Shape {
  uint32_t spread = 0;      // a collective is cut into this many shards,
  uint32_t leastBytes = 0;  // unless they would be smaller than this
  uint32_t limitBytes = 0;  // or larger than this
  uint32_t inFlight = 0;    // the most shards that a rank has under way

  [[nodiscard]] uint32_t shardBytes(uint64_t windowBytes) const;
  [[nodiscard]] bool valid() const;

  bool operator==(const Shape&) const = default;
  static void fields(auto& self, auto& io) { io(self.spread, self.leastBytes, self.limitBytes, self.inFlight); }
};

struct Resources {
  uint32_t ranks = 0;
  uint32_t reducers = 0;
  uint64_t reducerBytes = 0;  // that each reducer may spend on this group
  bool prefersBulk = false;   // large messages travel faster than eager ones: on several rails, or with workers
};

// Each input is followed by room for its header, which also keeps the inputs out of one another's cache sets.
constexpr uint64_t inputStride(uint32_t limitBytes) { return uint64_t{limitBytes} + kShardAlignment; }
// A slot holds an input from each rank, and the result.
constexpr uint64_t slotBytes(uint32_t ranks, uint32_t limitBytes) { return (ranks + 1) * inputStride(limitBytes); }

// Null if not even the smallest fits.
std::optional<Shape> chooseShape(const Resources& resources);
// How many slots each reducer needs to keep that shape busy, as far as they fit. At least one.
uint32_t slotsFor(const Shape& shape, const Resources& resources);

}  // namespace weft::coll
