// Works out from the flags and the launcher's environment which rank this process is and where rank 0 is.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "cli/launch/address.h"
#include "cli/launch/options.h"
#include "weft/status.h"

namespace weft::cli {

// Nobody else starts ranks, so this process does.
struct LocalJob {
  int ranks = 2;
};

// This process is one of several that a launcher or the user started.
struct Membership {
  int rank = 0;
  int ranks = 0;
  uint64_t job = 0;  // keeps apart two jobs that happen on one port
  Address coordinator;
  std::optional<int> pmiDescriptor;  // if set, the coordinator's address travels through this instead
};

using Placement = std::variant<LocalJob, Membership>;
// Gives an environment variable, or an empty string.
using Variables = std::function<std::string(const char* name)>;

Result<Placement> findPlacement(const LaunchOptions& options, const Variables& variables);

}  // namespace weft::cli
