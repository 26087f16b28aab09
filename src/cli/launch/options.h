#pragma once

#include <optional>
#include <string>

#include "cli/clock.h"

namespace weft::cli {

constexpr int kMaxRanks = 65536;

// The flags of every command that runs on several ranks.
struct LaunchOptions {
  std::optional<int> rank{};
  std::optional<int> ranks{};
  std::optional<std::string> coordinator{};  // HOST:PORT
  Seconds timeout{60};                       // bounds every wait
};

}  // namespace weft::cli
