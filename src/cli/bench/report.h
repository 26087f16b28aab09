// What a run of the benchmark found, as the table and the JSON both show it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/options.h"
#include "cli/net/plugin.h"

namespace weft::cli {

// One figure of one contender at one size.
struct Series {
  std::vector<double> samples;  // one per repetition
  double median = 0;
  double ratio = 1;  // to the first contender's median
};

struct BenchRow {
  size_t bytes = 0;
  size_t contender = 0;  // an index into BenchReport::contenders
  Series latencyUs{};
  Series bandwidthGbit{};
};

struct BenchReport {
  struct Plugin {
    PluginInfo info;
    DeviceInfo device;  // rank 0's
  };

  struct Contender {
    size_t plugin = 0;             // an index into `plugins`
    std::optional<Method> method;  // for collectives
  };

  // The plugin's name, and its place in the list if that is not enough.
  [[nodiscard]] std::string labelOfPlugin(size_t plugin) const;
  [[nodiscard]] std::string labelOf(size_t contender) const;

  BenchOptions options;
  std::vector<std::string> hosts{};  // by rank
  std::vector<Plugin> plugins{};
  std::vector<Contender> contenders{};
  size_t aggregators = 0;
  std::vector<BenchRow> rows{};
};

}  // namespace weft::cli
