// What `weft stats` found, as all its forms show it. Every string in it may hold any bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stats/snapshot.h"

namespace weft::cli {

using stats::inSeconds;
using stats::kCollectiveNames;

inline std::string rankOf(const stats::Identity& identity) {
  return identity.hasRank() ? std::to_string(identity.rank) : "";
}

struct WatchedProcess {
  [[nodiscard]] bool isAggregator() const { return now.identity.isAggregator; }
  // It has stopped publishing: it is stopped, frozen, or stuck in a call.
  [[nodiscard]] bool isStale() const;

  // These are empty unless there were two snapshots.
  [[nodiscard]] std::optional<double> interval() const;
  [[nodiscard]] std::optional<double> shareOfTime(stats::Nanoseconds time, stats::Nanoseconds earlierTime) const;
  [[nodiscard]] std::optional<double> perSecond(uint64_t count, uint64_t earlierCount) const;
  [[nodiscard]] std::optional<double> gbitPerSecond(uint64_t bytes, uint64_t earlierBytes) const;

  int pid = 0;
  int copy = 0;  // tells apart several copies of the plugin in one process
  std::string user;
  std::string command;
  std::string commandLine;
  std::string podUid;
  stats::Nanoseconds age = 0;  // of `now`
  stats::Snapshot now;
  // The previous snapshot, with the devices, peers, rails and groups of `now` at the same indexes. New ones hold zeros.
  stats::Snapshot earlier;
};

struct StatsReport {
  // Sets `earlier` in each process.
  void compareWith(const StatsReport& previous);

  std::string host;
  std::vector<WatchedProcess> processes;
  size_t unreadable = 0;              // processes that we may not look into, or whose counters make no sense
  size_t unreadableWithWeft = 0;      // those of them that are known to use Weft
  std::string limitOfView;            // why there may be processes that we do not even see
  std::vector<std::string> warnings;  // safe to print
};

// The lines for a person, from table.cc.
std::vector<std::string> tabulate(const StatsReport& report);
// Prometheus's text format without the last newline, from prometheus.cc.
std::string toPrometheus(const StatsReport& report);

}  // namespace weft::cli
