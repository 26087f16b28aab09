#pragma once

#include "cli/clock.h"
#include "cli/launch/options.h"

namespace weft::cli {

struct CheckOptions {
  Seconds time{0.5};    // of the timed traffic in each direction
  Seconds patience{3};  // with a link that carries nothing
  int slowBelowPercent = 70;
  bool json = false;
  bool verbose = false;
  LaunchOptions launch{.timeout = Seconds(30)};
};

}  // namespace weft::cli
