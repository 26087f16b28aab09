// What a run of the benchmark found, as the table and the JSON both show it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/bench/bench.h"
#include "cli/net/memory_use.h"
#include "cli/net/plugin.h"
#include "stats/counters.h"

namespace weft::cli {

// The latency or the bandwidth of one candidate at one size.
struct Series {
  std::vector<double> samples;  // one per repetition
  double median = 0;
  double ratio = 1;  // to the first candidate's median
};

struct BenchRow {
  size_t bytes = 0;
  size_t candidate = 0;  // an index into BenchReport::candidates
  Series latencyUs{};
  Series bandwidthGbit{};
};

struct BenchReport {
  struct Plugin {
    PluginInfo info;
    DeviceInfo device;  // rank 0's
  };

  struct Candidate {
    size_t plugin = 0;             // an index into `plugins`
    std::optional<Method> method;  // for collectives
  };

  // The plugin's name, and its place in the list if that is not enough.
  [[nodiscard]] std::string labelOfPlugin(size_t plugin) const;
  [[nodiscard]] std::string labelOf(size_t candidate) const;

  BenchOptions options;
  std::vector<std::string> hosts{};  // by rank
  std::vector<Plugin> plugins{};
  std::vector<Candidate> candidates{};
  MemoryUse memory{};  // rank 0's; all ranks use the same kind
  size_t aggregators = 0;
  std::vector<BenchRow> rows{};
  stats::Traffic traffic{};  // rank 0's through Weft, in the whole run; zeros if the sizes are too small to be packed
};

// Column widths do not depend on the results, so that rows can be printed as they are measured.
std::string tableHeading(const BenchReport& report);
std::string tableRow(const BenchReport& report, const BenchRow& row);
std::string describePacking(const stats::Traffic& traffic);

}  // namespace weft::cli
