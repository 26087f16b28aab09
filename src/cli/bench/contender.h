#pragma once

#include <cstddef>

#include "weft/interface.h"
#include "weft/status.h"

namespace weft::cli {

// One way to carry out the operation that is measured. All ranks make the same calls, and get the same figures.
class Contender : public Interface {
 public:
  // In microseconds.
  virtual Result<double> latency(size_t bytes) = 0;
  // In Gbit/s.
  virtual Result<double> bandwidth(size_t bytes) = 0;
};

}  // namespace weft::cli
