#include <algorithm>
#include <catch2/catch.hpp>
#include <vector>

#include "cli/bench/pattern.h"

namespace weft::cli {
namespace {

std::vector<std::byte> messageOf(size_t bytes, uint64_t number) {
  std::vector<std::byte> message(bytes);
  writePattern(message, pack::Values::Bf16, number, Coverage::Whole);
  return message;
}

TEST_CASE("any changed byte is found where it is") {
  for (size_t bytes = 1; bytes <= 40; ++bytes) {
    CHECK_FALSE(findMismatch(messageOf(bytes, 5), pack::Values::Bf16, 5, Coverage::Whole));
    for (size_t offset = 0; offset < bytes; ++offset) {
      auto message = messageOf(bytes, 5);
      message[offset] ^= std::byte{1};
      CHECK(findMismatch(message, pack::Values::Bf16, 5, Coverage::Whole) == offset);
    }
  }
}

TEST_CASE("stale and misplaced pieces are found by the markers alone") {
  constexpr ptrdiff_t kPiece = 16 << 10;
  const auto earlier = messageOf(4 * kPiece + 3, 1);
  auto message = messageOf(earlier.size(), 2);
  REQUIRE_FALSE(findMismatch(message, pack::Values::Bf16, 2, Coverage::Markers));

  SECTION("a piece of an earlier message") { std::copy_n(earlier.begin() + 100, kPiece, message.begin() + 100); }
  SECTION("the end of an earlier message") { std::copy_n(earlier.rbegin(), 3, message.rbegin()); }
  SECTION("swapped pieces") { std::swap_ranges(message.begin(), message.begin() + kPiece, message.begin() + kPiece); }
  CHECK(findMismatch(message, pack::Values::Bf16, 2, Coverage::Markers));
}

TEST_CASE("markers can be put on a background and taken off again") {
  for (const size_t bytes : {1U, 8U, 13U, 16384U, 16389U, 100000U}) {
    auto message = messageOf(bytes, 1);
    writePattern(message, pack::Values::Bf16, 2, Coverage::Markers);
    CHECK_FALSE(findMismatch(message, pack::Values::Bf16, 2, Coverage::Markers));
    CHECK(findMismatch(message, pack::Values::Bf16, 1, Coverage::Whole));
    writePattern(message, pack::Values::Bf16, 1, Coverage::Markers);
    CHECK_FALSE(findMismatch(message, pack::Values::Bf16, 1, Coverage::Whole));
  }
}

}  // namespace
}  // namespace weft::cli
