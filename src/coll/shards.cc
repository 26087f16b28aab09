#include "coll/shards.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/text.h"

namespace weft::coll {
namespace {

// NCCL keeps eight calls in flight, and eight reducers should have a shard of each.
constexpr uint32_t kWantedInFlight = 64;
constexpr uint64_t kMostBytesInFlight = uint64_t{32} << 20;
// Below this, a message costs more than its bytes do.
constexpr uint32_t kLeastWorthwhileShard = 16 * 1024;
// Well above the eager limit.
constexpr uint32_t kLeastBulkShard = 128 * 1024;
constexpr uint32_t kSlotsWorthKeeping = 4;
constexpr uint64_t kUsualCallBytes = uint64_t{512} * 1024;
// This much under way keeps a reducer's link busy. More only leaves the cache before it is combined.
constexpr uint64_t kEnoughInputBytes = uint64_t{6} << 20;
constexpr uint32_t kFewestBusySlots = 3;  // one fills, one is combined, one empties

constexpr uint64_t divideRoundingUp(uint64_t value, uint64_t divisor) { return (value + divisor - 1) / divisor; }

Range ownedBy(uint32_t rank, const Collective& collective, const Range& range) {
  const Range share{rank * collective.bytesPerRank, collective.bytesPerRank};
  const Range owned = share.within({collective.windowOffset + range.offset, range.bytes});
  return owned.bytes == 0 ? Range{} : Range{owned.offset - collective.windowOffset, owned.bytes};
}

}  // namespace

Range Range::within(const Range& other) const {
  const uint64_t start = std::max(offset, other.offset);
  const uint64_t stop = std::min(end(), other.end());
  return start < stop ? Range{start, stop - start} : Range{};
}

Range givenBy(uint32_t rank, const Collective& collective, const Range& range) {
  return collective.kind == CollectiveKind::AllGather ? ownedBy(rank, collective, range) : range;
}

Range takenBy(uint32_t rank, const Collective& collective, const Range& range) {
  return collective.kind == CollectiveKind::ReduceScatter ? ownedBy(rank, collective, range) : range;
}

Result<void> validate(const Collective& collective, uint32_t ranks) {
  const auto& [kind, type, reduction, bytesPerRank, windowOffset, windowBytes] = collective;
  if (kind > CollectiveKind::ReduceScatter || static_cast<size_t>(type) >= kDataTypes ||
      static_cast<size_t>(reduction) >= kReductions) {
    return failure(Status::InvalidArgument, "a collective of an unknown kind, type or operation");
  }
  const auto refuse = [&](const std::string& problem) {
    return failure(Status::InvalidArgument, base::format("{} {}", describe(collective), problem));
  };
  if (windowBytes > kMaxMessageBytes) return refuse(base::format("is past the limit of {} bytes", kMaxMessageBytes));
  if ((bytesPerRank | windowOffset | windowBytes) % widthOf(type) != 0) return refuse("would split an element");
  if (kind == CollectiveKind::AllReduce) return {};
  const bool inside = bytesPerRank <= uint64_t{std::numeric_limits<int64_t>::max()} / ranks &&
                      windowOffset <= bytesPerRank * ranks && windowBytes <= bytesPerRank * ranks - windowOffset;
  if (!inside) return refuse(base::format("does not lie within the shares of {} ranks", ranks));
  return {};
}

std::string describe(const Collective& collective) {
  static constexpr std::array<const char*, kDataTypes> kTypes{
      "int8", "uint8", "int32", "uint32", "int64", "uint64", "fp16", "fp32", "fp64", "bf16", "fp8 e4m3", "fp8 e5m2"};
  static constexpr std::array<const char*, kReductions> kOperations{"sum", "product", "max", "min"};
  const std::string arithmetic = base::format("{} {}", kTypes.at(static_cast<size_t>(collective.type)),
                                              kOperations.at(static_cast<size_t>(collective.reduction)));
  if (collective.kind == CollectiveKind::AllReduce) {
    return base::format("an all-reduce ({}) of {} bytes", arithmetic, collective.windowBytes);
  }
  const std::string name =
      collective.kind == CollectiveKind::AllGather ? "an all-gather" : "a reduce-scatter (" + arithmetic + ")";
  return base::format("{} of {} bytes at offset {} with {} per rank", name, collective.windowBytes,
                      collective.windowOffset, collective.bytesPerRank);
}

uint32_t Shape::shardBytes(uint64_t windowBytes) const {
  const uint64_t even = divideRoundingUp(windowBytes, uint64_t{spread} * kShardAlignment) * kShardAlignment;
  return static_cast<uint32_t>(std::clamp<uint64_t>(even, leastBytes, limitBytes));
}

bool Shape::valid() const {
  return spread >= 1 && leastBytes >= kShardAlignment && leastBytes <= limitBytes && limitBytes <= kMostShardLimit &&
         (leastBytes | limitBytes) % kShardAlignment == 0 && inFlight >= 1 && inFlight <= 2 * kMaxRanks;
}

std::optional<Shape> chooseShape(const Resources& resources) {
  const uint32_t reducers = resources.reducers;
  uint32_t slots = std::clamp(static_cast<uint32_t>(divideRoundingUp(kWantedInFlight, reducers)), 2U, kMaxSlots);
  uint32_t limit = kMostShardLimit;
  while (uint64_t{slots} * reducers * limit > kMostBytesInFlight && limit > kLeastWorthwhileShard) limit /= 2;
  while (slots * slotBytes(resources.ranks, limit) > resources.reducerBytes) {
    if (slots > (limit > kLeastWorthwhileShard ? kSlotsWorthKeeping : 1)) {
      --slots;
    } else if (limit > kLeastShardLimit) {
      limit /= 2;
    } else {
      return std::nullopt;
    }
  }
  const uint32_t least = std::min(resources.prefersBulk ? kLeastBulkShard : kLeastWorthwhileShard, limit);
  Shape shape{.spread = reducers, .leastBytes = least, .limitBytes = limit};
  const uint64_t enough = kEnoughInputBytes / shape.shardBytes(kUsualCallBytes) / resources.ranks;
  shape.inFlight = std::min(slots, std::max(static_cast<uint32_t>(enough), kFewestBusySlots)) * reducers;
  return shape;
}

uint32_t slotsFor(const Shape& shape, const Resources& resources) {
  const uint64_t wanted = divideRoundingUp(shape.inFlight, resources.reducers);
  const uint64_t affordable = resources.reducerBytes / slotBytes(resources.ranks, shape.limitBytes);
  return static_cast<uint32_t>(std::clamp<uint64_t>(std::min(wanted, affordable), 1, kMaxSlots));
}

}  // namespace weft::coll
