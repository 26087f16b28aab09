#include "cli/bench/own_traffic.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "cli/stats/process_scan.h"

namespace weft::cli {

stats::Traffic readOwnTraffic() {
  using namespace std::chrono_literals;
  const auto askedAt = std::chrono::steady_clock::now();
  const auto isFresh = [&](const WatchedProcess& copy) {
    return std::chrono::nanoseconds(copy.now.takenAt) >= askedAt.time_since_epoch();
  };
  stats::Traffic sum;
  while (std::chrono::steady_clock::now() < askedAt + 2s) {
    std::this_thread::sleep_for(20ms);
    const Result<StatsReport> report = scanProcesses(getpid());
    if (!report) break;
    if (!std::ranges::all_of(report->processes, isFresh)) continue;
    for (const WatchedProcess& copy : report->processes) {
      for (const stats::DeviceSnapshot& device : copy.now.devices) sum += device.traffic;
    }
    break;
  }
  return sum;
}

}  // namespace weft::cli
