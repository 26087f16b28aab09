// What a run of the benchmark found, as the table and the JSON both show it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cli/bench/options.h"
#include "cli/net/plugin.h"

namespace weft::cli {

// One figure of one plugin at one size.
struct Series {
  std::vector<double> samples;  // one per repetition, each the mean over the pairs
  double median = 0;
  double ratio = 1;  // to the first plugin's median
};

struct BenchRow {
  size_t bytes = 0;
  size_t plugin = 0;  // an index into BenchReport::plugins
  Series latencyUs{};
  Series bandwidthGbit{};
};

struct BenchReport {
  struct Plugin {
    PluginInfo info;
    DeviceInfo device;  // rank 0's
  };

  BenchOptions options;
  std::vector<std::string> hosts{};  // by rank
  std::vector<Plugin> plugins{};
  std::vector<BenchRow> rows{};
};

}  // namespace weft::cli
