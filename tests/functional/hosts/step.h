// Runs one step, a case or a command, on both hosts at once. The process that does so never loads the plugin: it starts
// the step's processes, carries their mail, and kills them when their time is up.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cli/launch/message_socket.h"
#include "functional/harness/rank.h"
#include "weft/status.h"

namespace weft::hosts {

inline constexpr int kHosts = 2;
// How long a host waits for the other beyond the time that a step may take.
inline constexpr cli::Seconds kAnswerMargin{15};

struct Step {
  std::string name;
  int ranks = kHosts;  // rank r runs on host r % kHosts
  bool killsARank = false;
  std::function<void(functional::Mail& mail, int rank)> run;  // in a process of its own
};

// Of one host's part.
struct Outcome {
  std::string failure;  // empty if it passed
  std::string output;
};
using Outcomes = std::array<Outcome, kHosts>;

// Both hosts call it. It fails only if the other host is lost.
Result<Outcomes> runStep(const Step& step, int host, cli::MessageSocket& other, cli::Seconds limit);

}  // namespace weft::hosts
