#pragma once

#include "weft/interface.h"
#include "weft/status.h"

namespace weft::cli {

// One of the things that are compared: a plugin, or for collectives a plugin and a method. All ranks make the same
// calls, and get the same results.
class Candidate : public Interface {
 public:
  virtual Result<void> connect() = 0;
  virtual Result<double> latency(size_t bytes) = 0;    // in microseconds
  virtual Result<double> bandwidth(size_t bytes) = 0;  // in Gbit/s
};

}  // namespace weft::cli
