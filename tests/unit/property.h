#pragma once

#include <rapidcheck.h>

#include <catch2/catch.hpp>
#include <cstdlib>
#include <utility>

namespace weft::test {

// Checks a RapidCheck property. The seed is fixed, so a run repeats; RC_PARAMS="seed=N max_success=M" explores.
template <class Property>
void checkProperty(Property&& property) {
  setenv("RC_PARAMS", "seed=1 max_success=200", 0);
  const bool holds = rc::check(std::forward<Property>(property));
  REQUIRE(holds);
}

// A value from `least` up to and including `most`, which shrinks towards `least`.
inline size_t draw(size_t least, size_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

inline uint64_t drawBits() { return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()); }

}  // namespace weft::test
