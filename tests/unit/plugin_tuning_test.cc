#include <catch2/catch.hpp>

#include "plugin/tuning.h"

namespace weft::plugin {
namespace {

constexpr size_t kKibibyte = 1024;

// About what NCCL reckons for two nodes.
Advice adviceOnLinks(float gbitPerSecond, size_t bytes, Schedule planned = Schedule::Ring) {
  const float wire = static_cast<float>(bytes) / (125 * gbitPerSecond);
  return adviseAllReduce(2, bytes, planned,
                         {.treeLl = 17 + 9 * wire, .treeSimple = 36 + 4 * wire, .ringSimple = 51 + wire});
}

TEST_CASE("only a communicator with one rank on each of several nodes gets advice") {
  CHECK(canAdvise(2, 2));
  CHECK(canAdvise(512, 512));
  CHECK_FALSE(canAdvise(1, 1));
  CHECK_FALSE(canAdvise(8, 1));
  CHECK_FALSE(canAdvise(16, 2));
}

TEST_CASE("a small all-reduce takes one tree, and a larger one a single ring") {
  CHECK(adviceOnLinks(10, 8) == Advice{Schedule::TreeLl, true});
  CHECK(adviceOnLinks(10, 4 * kKibibyte) == Advice{Schedule::TreeLl, true});
  CHECK(adviceOnLinks(10, 32 * kKibibyte) == Advice{Schedule::TreeSimple, true});
  CHECK(adviceOnLinks(10, 512 * kKibibyte) == Advice{std::nullopt, true});
  CHECK(adviceOnLinks(10, 1024 * kKibibyte) == Advice{});
}

TEST_CASE("the slower the links, the sooner a tree's extra bytes outweigh its fewer messages") {
  CHECK(adviceOnLinks(1, 32 * kKibibyte).schedule == std::nullopt);
  CHECK(adviceOnLinks(100, 256 * kKibibyte).schedule == Schedule::TreeSimple);
}

TEST_CASE("a large tree keeps its second channel") {
  CHECK(adviseAllReduce(256, 4096 * kKibibyte, Schedule::TreeSimple, {9000, 7000, 14000}) ==
        Advice{Schedule::TreeSimple, false});
}

TEST_CASE("what a setting rules out is never advised") {
  CHECK(adviseAllReduce(2, 8, Schedule::TreeSimple, {std::nullopt, 36, 51}).schedule == Schedule::TreeSimple);
  CHECK(adviseAllReduce(2, 8, Schedule::Ring, {std::nullopt, std::nullopt, 51}).schedule == std::nullopt);
  CHECK(adviseAllReduce(2, 32 * kKibibyte, Schedule::TreeLl, {250, std::nullopt, std::nullopt}).schedule ==
        std::nullopt);
}

}  // namespace
}  // namespace weft::plugin
