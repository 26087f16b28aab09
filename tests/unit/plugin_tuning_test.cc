#include <catch2/catch.hpp>

#include "plugin/tuning.h"

namespace weft::plugin {
namespace {

constexpr size_t kKibibyte = 1024;

// About what NCCL reckons.
std::optional<AllReduceAdvice> adviceOnLinks(Spread spread, float gbitPerSecond, size_t bytes) {
  const float wire = static_cast<float>(bytes) / (125 * gbitPerSecond);
  const auto ranks = static_cast<float>(spread.ranks);
  return adviseAllReduce(
      spread, bytes,
      {.treeLl = 17 + 9 * wire, .treeSimple = 36 + 4 * wire, .ringSimple = 51 + wire * 2 * (ranks - 1) / ranks});
}

constexpr AllReduceAdvice kTreeLl{Schedule::TreeLl};
constexpr AllReduceAdvice kTree{Schedule::TreeSimple};
constexpr AllReduceAdvice kOneTree{Schedule::TreeSimple, true};

TEST_CASE("a small all-reduce takes a tree, and the slower the links, the sooner its extra bytes end that") {
  const Spread spread = GENERATE(Spread{4, 4}, Spread{32, 4});
  CHECK(adviceOnLinks(spread, 10, 8) == kTreeLl);
  CHECK(adviceOnLinks(spread, 10, 4 * kKibibyte) == kTreeLl);
  CHECK(adviceOnLinks(spread, 10, 32 * kKibibyte) == kTree);
  CHECK_FALSE(adviceOnLinks(spread, 10, 256 * kKibibyte));
  CHECK_FALSE(adviceOnLinks(spread, 1, 32 * kKibibyte));
  CHECK(adviceOnLinks(spread, 100, 256 * kKibibyte) == kTree);
}

TEST_CASE("two ranks take a tree on one channel while a chunk crosses the link quickly") {
  CHECK(adviceOnLinks({2, 2}, 10, 8) == kTreeLl);
  CHECK(adviceOnLinks({2, 2}, 10, 64 * kKibibyte) == kOneTree);
  CHECK_FALSE(adviceOnLinks({2, 2}, 10, 1024 * kKibibyte));
  CHECK_FALSE(adviceOnLinks({2, 2}, 1, 64 * kKibibyte));
  CHECK(adviceOnLinks({2, 2}, 100, 8192 * kKibibyte) == kOneTree);
  CHECK_FALSE(adviceOnLinks({2, 2}, 100, 12288 * kKibibyte));
  CHECK(adviceOnLinks({2, 2}, 100, 16384 * kKibibyte) == kTree);
}

TEST_CASE("two nodes of several ranks take a tree at every size, as it sends fewer bytes than a ring") {
  CHECK(adviceOnLinks({4, 2}, 10, 8) == kTreeLl);
  CHECK(adviceOnLinks({4, 2}, 10, 32 * kKibibyte) == kOneTree);
  CHECK(adviceOnLinks({4, 2}, 10, 256 * kKibibyte) == kTree);
  CHECK(adviceOnLinks({16, 2}, 1, 25600 * kKibibyte) == kTree);
  CHECK(adviceOnLinks({16, 2}, 400, 1024 * kKibibyte) == kTree);
}

TEST_CASE("what a setting rules out is never advised") {
  CHECK(adviseAllReduce({4, 4}, 8, {std::nullopt, 36, 51}) == kTree);
  CHECK_FALSE(adviseAllReduce({4, 2}, 8, {std::nullopt, std::nullopt, 51}));
  CHECK_FALSE(adviseAllReduce({2, 2}, 32 * kKibibyte, {250, std::nullopt, std::nullopt}));
}

TEST_CASE("CollNet wins only with enough nodes and aggregators, and once its gain exceeds its fixed cost") {
  constexpr float kLongRing = 1e5;
  const auto winsWhenLarge = [](size_t nodes, size_t aggregators) {
    return collNetWins(nodes, aggregators, kLongRing, kLongRing);
  };
  CHECK(winsWhenLarge(3, 3));
  CHECK(winsWhenLarge(4, 3));
  CHECK(winsWhenLarge(64, 40));
  CHECK_FALSE(winsWhenLarge(2, 8));
  CHECK_FALSE(winsWhenLarge(4, 2));
  CHECK_FALSE(winsWhenLarge(64, 32));
  CHECK_FALSE(winsWhenLarge(64, 0));
  CHECK_FALSE(collNetWins(4, 4, 300, 300));
  CHECK_FALSE(collNetWins(4, 4, kLongRing, kLongRing / 2));
}

TEST_CASE("NCCL_ALGO asks for CollNet only by naming it, or by leaving nothing else") {
  for (const char* value :
       {"CollnetChain", "allreduce:collnetchain", "ring, COLLNETDIRECT", "^tree;allreduce:NVLS", "^Ring,Tree"}) {
    CHECK(asksForCollNet(value));
  }
  for (const char* value : {"", "Ring", "^CollnetDirect", "allreduce:^tree,collnetchain", "NVLSTree"}) {
    CHECK_FALSE(asksForCollNet(value));
  }
}

TEST_CASE("channels are added only as their messages grow large") {
  CHECK(adviseChannels({4, 4}, 1024 * kKibibyte, 256 * kKibibyte, false) == 1);
  CHECK(adviseChannels({4, 4}, 256 * kKibibyte, 256 * kKibibyte, true) == 2);
  CHECK(adviseChannels({4, 4}, 16384 * kKibibyte, 4096 * kKibibyte, false) == 2);
  CHECK_FALSE(adviseChannels({4, 4}, 32768 * kKibibyte, 8192 * kKibibyte, false));
}

TEST_CASE("nodes of several ranks keep their channels for all but small calls, since those lead to their other NICs") {
  CHECK(adviseChannels({16, 2}, 256 * kKibibyte, 16 * kKibibyte, false) == 1);
  CHECK(adviseChannels({16, 2}, 1024 * kKibibyte, 64 * kKibibyte, false) == 2);
  CHECK_FALSE(adviseChannels({16, 2}, 2048 * kKibibyte, 128 * kKibibyte, false));
}

}  // namespace
}  // namespace weft::plugin
