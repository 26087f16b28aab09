#include <catch2/catch.hpp>

#include "plugin/tuning.h"

namespace weft::plugin {
namespace {

constexpr size_t kKibibyte = 1024;

// About what NCCL reckons for two nodes.
std::optional<Schedule> adviceOnLinks(float gbitPerSecond, size_t bytes) {
  const float wire = static_cast<float>(bytes) / (125 * gbitPerSecond);
  return adviseSchedule(bytes, {.treeLl = 17 + 9 * wire, .treeSimple = 36 + 4 * wire, .ringSimple = 51 + wire});
}

TEST_CASE("only a communicator with one rank on each of several nodes gets advice") {
  CHECK(canAdvise(2, 2));
  CHECK(canAdvise(512, 512));
  CHECK_FALSE(canAdvise(1, 1));
  CHECK_FALSE(canAdvise(8, 1));
  CHECK_FALSE(canAdvise(16, 2));
}

TEST_CASE("a small all-reduce takes a tree, and the slower the links, the sooner its extra bytes end that") {
  CHECK(adviceOnLinks(10, 8) == Schedule::TreeLl);
  CHECK(adviceOnLinks(10, 4 * kKibibyte) == Schedule::TreeLl);
  CHECK(adviceOnLinks(10, 32 * kKibibyte) == Schedule::TreeSimple);
  CHECK_FALSE(adviceOnLinks(10, 256 * kKibibyte));
  CHECK_FALSE(adviceOnLinks(1, 32 * kKibibyte));
  CHECK(adviceOnLinks(100, 256 * kKibibyte) == Schedule::TreeSimple);
}

TEST_CASE("what a setting rules out is never advised") {
  CHECK(adviseSchedule(8, {std::nullopt, 36, 51}) == Schedule::TreeSimple);
  CHECK_FALSE(adviseSchedule(8, {std::nullopt, std::nullopt, 51}));
  CHECK_FALSE(adviseSchedule(32 * kKibibyte, {250, std::nullopt, std::nullopt}));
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

TEST_CASE("NCCL_ALGO asks for CollNet only by naming it") {
  for (const char* value : {"CollnetChain", "allreduce:collnetchain", "ring, COLLNETDIRECT", "^tree;allreduce:NVLS"}) {
    CHECK(asksForCollNet(value));
  }
  for (const char* value : {"", "Ring", "^CollnetDirect", "allreduce:^tree,collnetchain", "NVLSTree"}) {
    CHECK_FALSE(asksForCollNet(value));
  }
}

TEST_CASE("channels are added only as their messages grow large") {
  CHECK(adviseChannels(256 * kKibibyte, false) == 1);
  CHECK(adviseChannels(256 * kKibibyte, true) == 2);
  CHECK(adviseChannels(4096 * kKibibyte, false) == 2);
  CHECK_FALSE(adviseChannels(8192 * kKibibyte, false));
}

}  // namespace
}  // namespace weft::plugin
