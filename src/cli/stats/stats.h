// weft stats: the counters of the jobs and aggregators on this host.
#pragma once

#include <optional>

#include "cli/clock.h"
#include "weft/status.h"

namespace weft::cli {

struct StatsOptions {
  bool json = false;
  bool prometheus = false;
  bool watch = false;
  Seconds interval{1};
  std::optional<int> pid;
};

Result<void> run(const StatsOptions& options);

}  // namespace weft::cli
