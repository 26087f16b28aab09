// Endless inputs, and their reductions. They repeat, so that the oracle has little to do however large a collective is.
#pragma once

#include <vector>

#include "functional/harness/buffer.h"
#include "oracle/reduction.h"

namespace weft::functional {

class Samples {
 public:
  static Samples of(int rank, oracle::Type type, size_t seed);
  static Samples reduced(int ranks, oracle::Type type, oracle::Operation operation, size_t seed);

  // `position` counts bytes.
  void write(Bytes bytes, size_t position) const;
  [[nodiscard]] bool match(Bytes bytes, size_t position) const;

 private:
  Samples(const std::vector<std::byte>& twoPeriods, size_t seed);

  const std::byte* table_;
  size_t period_;
  size_t phase_;
};

}  // namespace weft::functional
