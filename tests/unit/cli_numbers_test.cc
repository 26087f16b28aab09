#include <catch2/catch.hpp>

#include "cli/numbers.h"

namespace weft::cli {
namespace {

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
