// What `weft stats` found, as all its forms show it. Every string in it may hold any bytes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stats/snapshot.h"

namespace weft::cli {

using stats::kCollectiveNames;
inline constexpr std::array<std::string_view, 5> kRailStateNames{"connecting", "up", "down", "standby", "suspect"};

inline std::string_view nameOf(stats::Rail::State state) { return kRailStateNames.at(static_cast<size_t>(state)); }
inline double inSeconds(stats::Nanoseconds time) { return static_cast<double>(time) / 1e9; }

struct WatchedProcess {
  [[nodiscard]] bool isAggregator() const { return !now.listensAt.empty(); }
  // It has stopped publishing: it is stopped, frozen, or stuck in a call.
  [[nodiscard]] bool isStale() const;

  // Both are empty unless there were two snapshots.
  [[nodiscard]] std::optional<double> perSecond(uint64_t count, uint64_t earlierCount) const;
  [[nodiscard]] std::optional<double> gbitPerSecond(uint64_t bytes, uint64_t earlierBytes) const;

  int pid = 0;
  int copy = 0;  // tells apart several copies of the plugin in one process
  std::string user;
  std::string command;
  std::string commandLine;
  stats::Nanoseconds age = 0;  // of `now`
  stats::Snapshot now;
  // The previous snapshot, with the devices, peers, rails and groups of `now` at the same indexes. New ones hold zeros.
  stats::Snapshot earlier;
};

struct StatsReport {
  // Sets `earlier` in each process.
  void compareWith(const StatsReport& previous);

  std::vector<WatchedProcess> processes;
  std::vector<std::string> warnings;  // safe to print
};

// The lines for a person, from table.cc.
std::vector<std::string> tabulate(const StatsReport& report);
// Prometheus's text format without the last newline, from prometheus.cc.
std::string toPrometheus(const StatsReport& report);

}  // namespace weft::cli
