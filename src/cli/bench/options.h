#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cli/clock.h"
#include "cli/launch/options.h"

namespace weft::cli {

struct BenchOptions {
  static constexpr size_t kMaxMessageBytes = size_t{1} << 30;

  std::vector<size_t> sizes;
  int inFlight = 8;
  Seconds time{0.1};  // of one timed pass
  int repetitions = 3;
  int device = 0;
  std::vector<std::string> plugins;
  bool withoutWeft = false;
  bool json = false;
  bool verbose = false;
  LaunchOptions launch;
};

}  // namespace weft::cli
