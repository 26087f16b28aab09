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

TEST_CASE("channels are added only as their messages grow large") {
  CHECK(adviseChannels(256 * kKibibyte, false) == 1);
  CHECK(adviseChannels(256 * kKibibyte, true) == 2);
  CHECK(adviseChannels(4096 * kKibibyte, false) == 2);
  CHECK_FALSE(adviseChannels(8192 * kKibibyte, false));
}

}  // namespace
}  // namespace weft::plugin
