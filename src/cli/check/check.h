// weft check: finds the dead and the slow NICs among many hosts.
#pragma once

#include "cli/launch/placement.h"

namespace weft::cli {

struct CheckOptions {
  Seconds time{0.5};    // of the timed traffic in each direction
  Seconds patience{3};  // how long a link may carry nothing before it counts as dead
  int slowBelowPercent = 70;
  bool hostMemory = false;
  bool json = false;
  bool verbose = false;
  LaunchOptions launch{.timeout = Seconds(30)};
};

Result<void> run(const CheckOptions& options);

}  // namespace weft::cli
