#pragma once

#include <optional>

#include "cli/clock.h"

namespace weft::cli {

struct StatsOptions {
  bool json = false;
  bool prometheus = false;
  bool watch = false;
  Seconds interval{1};
  std::optional<int> pid;
};

}  // namespace weft::cli
