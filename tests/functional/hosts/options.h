#pragma once

#include <string>

#include "cli/launch/placement.h"
#include "functional/harness/check.h"
#include "functional/harness/options.h"

namespace weft::hosts {

struct HostOptions {
  functional::Options cases;  // its patterns, exclusions, abi and list
  cli::LaunchOptions launch;
  std::string plugin;  // empty for the build's own
  std::string output = "weft-report.md";
  cli::Seconds caseLimit{4 * functional::kPatience};
  cli::Seconds deadline{1800};
};

// Makes the paths absolute. Exits on a mistake.
HostOptions parseHostOptions(int argc, char** argv);

}  // namespace weft::hosts
