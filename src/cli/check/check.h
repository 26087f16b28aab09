// weft check: finds the NICs and hosts, among many, that would slow a job or keep it from running.
#pragma once

#include <string>
#include <vector>

#include "cli/launch/placement.h"
#include "cli/outcome.h"

namespace weft::cli {

// What the user knows that every host should have.
struct Expectations {
  size_t nicCount = 0;
  std::vector<std::string> nicNames{};
  double leastGbit = 0;
};

struct CheckOptions {
  Seconds time{0.5};    // of the timed traffic in each direction
  Seconds patience{3};  // how long a link may carry nothing before it counts as dead
  int slowBelowPercent = 70;
  Expectations expected;
  bool hostMemory = false;
  bool json = false;
  bool verbose = false;
  LaunchOptions launch{.timeout = Seconds(30)};
};

Result<Outcome> run(const CheckOptions& options);

}  // namespace weft::cli
