#pragma once

#include <chrono>
#include <cstdint>

#include "fabric/fabric.h"

namespace weft::ofi {

// Compares the descriptors that the process has open with its limit. Counting can be slow, so between counts it goes by
// the endpoints that were opened and closed.
class DescriptorSupply {
 public:
  // Each endpoint on sockets holds one, whichever domain it is in.
  class Claim {
   public:
    Claim();
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();
  };

  static fabric::Supply judge(int64_t open, int64_t limit);
  fabric::Supply now();

 private:
  std::chrono::steady_clock::time_point nextCount_;
  int64_t unclaimed_ = 0;  // the last count, less the claims of that time
};

}  // namespace weft::ofi
