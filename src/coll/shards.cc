#include "coll/shards.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/try.h"

namespace weft::coll {
namespace {

// NCCL keeps eight calls in flight, and eight reducers should have a shard of each.
constexpr uint32_t kWantedInFlight = 64;
constexpr uint64_t kMaxBytesInFlight = uint64_t{32} << 20;
// Below this, the fixed cost of a message exceeds the cost of its bytes.
constexpr uint32_t kMinEfficientShard = 16 * 1024;
// For Resources::prefersBulk: well above the eager limit.
constexpr uint32_t kMinBulkShard = 128 * 1024;
// Only bulk messages are packed, so shards stay just above the eager limit while each reducer still gets several of
// the 2 MiB that NCCL keeps in flight.
constexpr uint32_t kMinPackedShard = 80 * 1024;
constexpr uint32_t kMostReducersForPacking = 8;
// Up to this size, a call ends soonest if several reducers work on it at once, in eager messages.
constexpr uint64_t kSmallCallBytes = uint64_t{64} * 1024;
constexpr uint64_t kBytesInFlightForFullSpeed = uint64_t{1} << 20;
// Short of memory, a reducer gives up slots down to this many before its shards shrink.
constexpr uint32_t kSlotsWorthKeeping = 4;
constexpr uint64_t kUsualCallBytes = uint64_t{512} * 1024;
// This much input in flight keeps a reducer's link busy. More would drop out of the CPU's cache before it is combined.
constexpr uint64_t kEnoughInputBytes = uint64_t{6} << 20;
constexpr uint32_t kMinBusySlots = 3;  // one fills, one is combined, one empties

constexpr uint64_t divideRoundingUp(uint64_t value, uint64_t divisor) { return (value + divisor - 1) / divisor; }

Range ownedBy(uint32_t rank, const Collective& collective, const Range& range) {
  const Range share{rank * collective.bytesPerRank, collective.bytesPerRank};
  const Range owned = share.intersect({collective.windowOffset + range.offset, range.bytes});
  return owned.bytes == 0 ? Range{} : Range{owned.offset - collective.windowOffset, owned.bytes};
}

}  // namespace

Range Range::intersect(const Range& other) const {
  const uint64_t start = std::max(offset, other.offset);
  const uint64_t stop = std::min(end(), other.end());
  return start < stop ? Range{start, stop - start} : Range{};
}

Range inputOf(uint32_t rank, const Collective& collective, const Range& range) {
  return collective.kind == CollectiveKind::AllGather ? ownedBy(rank, collective, range) : range;
}

Range outputOf(uint32_t rank, const Collective& collective, const Range& range) {
  return collective.kind == CollectiveKind::ReduceScatter ? ownedBy(rank, collective, range) : range;
}

Result<void> validate(const Collective& collective, uint32_t ranks) {
  const auto& [kind, type, reduction, bytesPerRank, windowOffset, windowBytes] = collective;
  if (kind > CollectiveKind::ReduceScatter || static_cast<size_t>(type) >= kDataTypes ||
      static_cast<size_t>(reduction) >= kReductions) {
    return failure(Status::InvalidArgument, "a collective of an unknown kind, type or operation");
  }
  const auto refuse = [&](const std::string& problem) {
    return fail(Status::InvalidArgument, "{} {}", describe(collective), problem);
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

uint32_t ShardPlan::shardBytes(uint64_t windowBytes) const {
  const uint32_t least = windowBytes <= kSmallCallBytes ? std::min(minShardBytes, kMinEfficientShard) : minShardBytes;
  const uint64_t shards = std::clamp<uint64_t>(windowBytes / least, 1, shardsPerCall);
  const uint64_t even = divideRoundingUp(windowBytes, shards * kShardAlignment) * kShardAlignment;
  return static_cast<uint32_t>(std::clamp<uint64_t>(even, least, shardLimit));
}

bool ShardPlan::isShortOfMemory() const { return uint64_t{maxInFlight} * shardLimit < kBytesInFlightForFullSpeed; }

bool ShardPlan::valid() const {
  return shardsPerCall >= 1 && minShardBytes >= kShardAlignment && minShardBytes <= shardLimit &&
         shardLimit <= kMaxShardLimit && (minShardBytes | shardLimit) % kShardAlignment == 0 && maxInFlight >= 1 &&
         maxInFlight <= 2 * kMaxRanks;
}

std::vector<uint16_t> orderOfReducers(std::span<const Share> shares) {
  struct Turn {
    uint32_t middle;  // of this turn, in halves of the gap between its reducer's turns
    uint16_t reducer;
  };
  std::vector<Turn> turns;
  for (size_t reducer = 0; reducer < shares.size(); ++reducer) {
    for (uint32_t turn = 0; turn < shares[reducer]; ++turn)
      turns.push_back({2 * turn + 1, static_cast<uint16_t>(reducer)});
  }
  std::ranges::sort(turns, [&](const Turn& a, const Turn& b) {
    return std::pair(a.middle * shares[b.reducer], a.reducer) < std::pair(b.middle * shares[a.reducer], b.reducer);
  });
  std::vector<uint16_t> order(turns.size());
  std::ranges::transform(turns, order.begin(), &Turn::reducer);
  return order;
}

std::optional<ShardPlan> choosePlan(const Resources& resources) {
  const uint32_t reducers = resources.reducers;
  uint32_t slots = std::clamp(static_cast<uint32_t>(divideRoundingUp(kWantedInFlight, reducers)), 2U, kMaxSlots);
  uint32_t limit = kMaxShardLimit;
  while (uint64_t{slots} * reducers * limit > kMaxBytesInFlight && limit > kMinEfficientShard) limit /= 2;
  while (slots * slotBytes(resources.ranks, limit) > resources.reducerBytes) {
    if (slots > (limit > kMinEfficientShard ? kSlotsWorthKeeping : 1)) {
      --slots;
    } else if (limit > kMinShardLimit) {
      limit /= 2;
    } else {
      return std::nullopt;
    }
  }
  uint32_t least = reducers <= kMostReducersForPacking ? kMinPackedShard : kMinEfficientShard;
  if (resources.prefersBulk) least = kMinBulkShard;
  ShardPlan plan{.shardsPerCall = reducers, .minShardBytes = std::min(least, limit), .shardLimit = limit};
  const uint64_t enough = kEnoughInputBytes / plan.shardBytes(kUsualCallBytes) / resources.ranks;
  plan.maxInFlight = std::min(slots, std::max(static_cast<uint32_t>(enough), kMinBusySlots)) * reducers;
  return plan;
}

uint32_t slotsFor(const ShardPlan& plan, const Resources& resources) {
  const uint64_t wanted = divideRoundingUp(plan.maxInFlight, resources.reducers);
  const uint64_t affordable = resources.reducerBytes / slotBytes(resources.ranks, plan.shardLimit);
  return static_cast<uint32_t>(std::clamp<uint64_t>(std::min(wanted, affordable), 1, kMaxSlots));
}

}  // namespace weft::coll
