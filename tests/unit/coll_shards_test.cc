#include <catch2/catch.hpp>

#include "coll/shards.h"

namespace weft::coll {
namespace {

TEST_CASE("a window is shared out as in NCCL's contract") {
  const Collective gather{CollectiveKind::AllGather, DataType::Uint8, Reduction::Sum, 100, 80, 150};
  CHECK(inputOf(0, gather, {0, 150}) == Range{0, 20});
  CHECK(inputOf(1, gather, {0, 150}) == Range{20, 100});
  CHECK(inputOf(2, gather, {0, 150}) == Range{120, 30});
  CHECK(inputOf(1, gather, {64, 64}) == Range{64, 56});
  CHECK(outputOf(2, gather, {64, 64}) == Range{64, 64});

  const Collective scatter{CollectiveKind::ReduceScatter, DataType::Float32, Reduction::Sum, 400, 320, 400};
  CHECK(outputOf(0, scatter, {0, 400}) == Range{0, 80});
  CHECK(outputOf(1, scatter, {0, 400}) == Range{80, 320});
  CHECK(outputOf(2, scatter, {0, 400}).bytes == 0);
}

TEST_CASE("a window must lie within the ranks' shares, and split no element") {
  const auto complaint = [](uint64_t bytesPerRank, uint64_t offset, uint64_t bytes) {
    const Result<void> valid =
        validate({CollectiveKind::ReduceScatter, DataType::Float32, Reduction::Sum, bytesPerRank, offset, bytes}, 3);
    return valid ? "none" : valid.error().message;
  };
  CHECK(complaint(400, 800, 400) == "none");
  CHECK_THAT(complaint(400, 804, 400), Catch::Contains("shares of 3 ranks"));
  CHECK_THAT(complaint(400, ~uint64_t{3}, 8), Catch::Contains("shares of 3 ranks"));
  CHECK_THAT(complaint(uint64_t{1} << 63, 0, 8), Catch::Contains("shares of 3 ranks"));
  CHECK_THAT(complaint(402, 0, 8), Catch::Contains("split an element"));
  CHECK_THAT(complaint(uint64_t{1} << 32, 0, uint64_t{1} << 31), Catch::Contains("limit"));
}

TEST_CASE("a shard plan fits whatever memory holds the smallest slot, and still fits with fewer reducers") {
  const uint32_t ranks = GENERATE(1U, 2U, 8U, 1000U, kMaxRanks);
  const uint32_t reducers = GENERATE(1U, 8U, 1000U);
  const uint64_t least = slotBytes(ranks, kMinShardLimit);
  CHECK(!choosePlan({ranks, reducers, least - 1}));
  for (uint64_t bytes = least; bytes < uint64_t{1} << 34; bytes += bytes / 2) {
    const std::optional<ShardPlan> plan = choosePlan({ranks, reducers, bytes, bytes % 2 == 0});
    REQUIRE(plan);
    CHECK(plan->valid());
    CHECK(uint64_t{plan->maxInFlight} * plan->shardLimit <= uint64_t{32} << 20);
    for (const uint32_t left : {reducers, 1U}) {
      CHECK(slotsFor(*plan, {ranks, left, bytes}) * slotBytes(ranks, plan->shardLimit) <= bytes);
    }
  }
}

TEST_CASE("a call is spread over the reducers, in shards that are neither tiny nor huge") {
  const ShardPlan plain = choosePlan({8, 8, uint64_t{1} << 30}).value();
  CHECK(plain.shardBytes(4) == 16 * 1024);
  CHECK(plain.shardBytes(32 * 1024) == 16 * 1024);
  CHECK(plain.shardBytes(128 * 1024) == 128 * 1024);
  CHECK(plain.shardBytes(256 * 1024) == 87'424);  // three, none of them eager
  CHECK(choosePlan({16, 16, uint64_t{1} << 30}).value().shardBytes(512 * 1024) == 32 * 1024);
  CHECK(plain.shardBytes(512 << 20) == 256 * 1024);
  CHECK(choosePlan({8, 8, uint64_t{1} << 30, true}).value().shardBytes(512 * 1024) == 128 * 1024);
}

TEST_CASE("reducers take turns evenly, by their shares") {
  using Order = std::vector<uint16_t>;
  CHECK(orderOfReducers(std::vector<Share>{2, 2, 2}) == Order{0, 1, 2, 0, 1, 2});
  CHECK(orderOfReducers(std::vector<Share>{4, 0, 1}) == Order{0, 0, 2, 0, 0});
  CHECK(orderOfReducers(std::vector<Share>{0, 0}).empty());
}

TEST_CASE("a reducer that many ranks feed large shards has fewer of them in flight") {
  const auto maxInFlight = [](uint32_t ranks, uint32_t reducers) {
    return choosePlan({ranks, reducers, uint64_t{1} << 30}).value().maxInFlight;
  };
  CHECK(maxInFlight(1, 1) == 16);
  CHECK(maxInFlight(8, 1) == 3);
  CHECK(maxInFlight(64, 1) == 3);
  CHECK(maxInFlight(8, 8) == 64);
}

}  // namespace
}  // namespace weft::coll
