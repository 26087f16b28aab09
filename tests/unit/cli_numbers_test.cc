#include <catch2/catch.hpp>

#include "cli/numbers.h"

namespace weft::cli {
namespace {

constexpr size_t kLimit = size_t{1} << 30;

TEST_CASE("sizes take binary suffixes in either case") {
  const auto sizes = parseSizes("1, 8B,64k,3 KiB,1M,1g", kLimit);
  REQUIRE(sizes);
  CHECK(*sizes == std::vector<size_t>{1, 8, 65536, 3072, 1 << 20, 1 << 30});
}

TEST_CASE("a bad size is named in the error") {
  for (const std::string bad :
       {"0", "-1", "1.5M", "K", "8X", "1KK", "0x10", "2G", "1073741825", "17179869184G", "99999999999999999999"}) {
    CAPTURE(bad);
    const auto sizes = parseSizes("8," + bad, kLimit);
    REQUIRE_FALSE(sizes);
    CHECK_THAT(sizes.error().message, Catch::Contains("'" + bad + "'"));
  }
  CHECK_FALSE(parseSizes(" , ", kLimit));
}

TEST_CASE("a formatted size is exact") {
  CHECK(formatSize(1025) == "1025 B");
  CHECK(formatSize(1536 << 10) == "1536 KiB");
  for (const size_t bytes : {size_t{1}, size_t{1023}, size_t{1024}, size_t{5} << 20, kLimit - 1, kLimit}) {
    CHECK(parseSizes(formatSize(bytes), kLimit).value() == std::vector{bytes});
  }
}

TEST_CASE("figures keep three significant digits") {
  CHECK(formatFigure(12345.6) == "12346");
  CHECK(formatFigure(12.34) == "12.3");
  CHECK(formatFigure(0.001234) == "0.00123");
  CHECK(formatFigure(0) == "0");
}

TEST_CASE("the median ignores order and outliers") {
  CHECK(median({7}) == 7);
  CHECK(median({1000, 1, 2}) == 2);
  CHECK(median({4, 1000, 1, 2}) == 3);
  CHECK(mean(std::vector<double>{1, 2, 9}) == 4);
}

}  // namespace
}  // namespace weft::cli
