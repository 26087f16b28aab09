// For the tests that do without Catch2, so that they also build for another architecture.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace weft::test {

inline void require(bool condition, const char* what) {
  if (condition) return;
  std::printf("failed: %s\n", what);
  std::exit(EXIT_FAILURE);
}

}  // namespace weft::test
