// Works out from the flags and the launcher's environment which rank this process is and where rank 0 is.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cli/clock.h"
#include "weft/status.h"

namespace weft::cli {

constexpr int kMaxRanks = 65536;

// The flags of every command that runs on several ranks.
struct LaunchOptions {
  std::optional<int> rank{};
  std::optional<int> ranks{};
  std::optional<std::string> coordinator{};  // HOST:PORT
  Seconds timeout{60};                       // bounds every wait
};

// Where rank 0 listens.
struct CoordinatorAddress {
  std::vector<std::string> hosts;  // names or IP addresses of one machine, to be tried in turn
  uint16_t port = 0;

  // HOST:PORT, with an IPv6 address in brackets.
  static Result<CoordinatorAddress> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

// Nobody else starts ranks, so this process does.
struct LocalJob {
  int ranks = 2;
};

// This process is one of several that a launcher or the user started.
struct JobMember {
  int rank = 0;
  int ranks = 0;
  uint64_t job = 0;  // an id, which tells apart two jobs that happen to choose the same port
  CoordinatorAddress coordinator;
  std::optional<int> pmiDescriptor;  // if set, `coordinator` is empty, and rank 0 publishes its address through PMI
  bool asksPmix = false;             // for the coordinator's hosts
};

using Placement = std::variant<LocalJob, JobMember>;
// Gives an environment variable, or an empty string.
using Variables = std::function<std::string(const char* name)>;

Result<Placement> findPlacement(const LaunchOptions& options, const Variables& variables);

// "gpu[07-09,12],login" gives "gpu07".
std::string firstSlurmHost(std::string_view nodeList);
// "login,gpu[2:7-9,12]-ib@0(5)" gives "gpu07-ib". Empty if there is no second host.
std::string secondOpenMpiHost(std::string_view regex);
// "17.0;tcp://10.0.0.1,10.1.0.1:4000;tcp6://[fd00::1]:4001" gives its three IP addresses.
std::vector<std::string> hostsInOpenMpiUri(std::string_view uri);

}  // namespace weft::cli
