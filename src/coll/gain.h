// What aggregators gain over a ring where the links are the limit, given that theirs are as fast as the nodes'.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

namespace weft::coll {

// An all-reduce's time on the wire, as a fraction of a ring's. Empty unless that is a clear gain.
constexpr std::optional<float> fractionOfRingTime(size_t nodes, size_t aggregators) {
  if (nodes < 2 || aggregators == 0) return std::nullopt;
  // How often the busiest link carries the data: n/a times with aggregators, and 2(n-1)/n times in a ring.
  const size_t numerator = nodes * nodes;
  const size_t denominator = std::min(aggregators, nodes) * 2 * (nodes - 1);
  if (10 * numerator > 9 * denominator) return std::nullopt;
  return static_cast<float>(numerator) / static_cast<float>(denominator);
}

}  // namespace weft::coll
