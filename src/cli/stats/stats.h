// weft stats: the counters of the jobs and aggregators on this host.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/host_port.h"
#include "cli/clock.h"
#include "cli/launch/placement.h"
#include "weft/status.h"

namespace weft::cli {

struct StatsOptions {
  static constexpr uint16_t kDefaultPort = 7501;

  [[nodiscard]] Seconds intervalOrDefault() const { return interval > Seconds{} ? interval : Seconds(job ? 3 : 1); }

  bool json = false;
  bool prometheus = false;
  bool watch = false;
  Seconds interval{};  // zero unless it is given
  std::optional<int> pid;
  std::optional<base::HostPort> listen;

  bool job = false;
  std::vector<std::string> files;
  Seconds hungAfter{3};
  LaunchOptions launch{.timeout = Seconds(20)};
};

Result<void> run(const StatsOptions& options);

}  // namespace weft::cli
