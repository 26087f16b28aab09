// Who a process is. Peers, aggregators and `weft stats` all name it by this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/environment.h"

namespace weft::stats {

// Its text comes from the environment or the network, and may hold any bytes.
struct Identity {
  static constexpr size_t kLongestText = 255;
  static constexpr uint32_t kNoRank = UINT32_MAX;

  uint64_t id = 0;  // random, since containers can share a host name and a pid; it is no secret
  std::string host;
  uint32_t pid = 0;         // in the process's own PID namespace
  std::string job;          // empty if no launcher names one
  uint32_t rank = kNoRank;  // among all of the job's processes
  bool isAggregator = false;

  [[nodiscard]] bool hasRank() const { return rank != kNoRank; }
  // "rank 3 of job 4711", "pid 12" or "aggregator"; empty if nothing is known. Both are safe for a log line.
  [[nodiscard]] std::string describeProcess() const;
  // The same, followed by "on node2".
  [[nodiscard]] std::string describe() const;

  static void fields(auto& self, auto& io) {
    io(self.id, self.host, self.pid, self.job, self.rank, self.isAggregator);
    io.require(self.host.size() <= kLongestText && self.job.size() <= kLongestText);
  }
};

// The Kubernetes pod that a process runs in. Both are empty outside one.
struct Pod {
  std::string name;
  std::string inNamespace;

  static void fields(auto& self, auto& io) { io(self.name, self.inNamespace); }
};

// An identity with only the job and the rank, as the launcher's variables give them.
Identity identifyByLauncher(const base::Environment& environment);
Pod identifyPod(const base::Environment& environment);

}  // namespace weft::stats
