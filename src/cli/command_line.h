#pragma once

#include <string>
#include <variant>

#include "cli/aggregator/aggregator.h"
#include "cli/bench/bench.h"
#include "cli/check/check.h"
#include "cli/doctor/doctor.h"
#include "cli/settings/settings.h"
#include "cli/stats/stats.h"
#include "weft/status.h"

namespace weft::cli {

// The answer to --help or --version.
struct ShowText {
  std::string text;
};

// A command is its options, and an overload of run() that takes them.
using Command =
    std::variant<ShowText, DoctorOptions, BenchOptions, CheckOptions, StatsOptions, AggregatorOptions, SettingsOptions>;

Result<Command> parseCommandLine(int argc, const char* const* argv);

}  // namespace weft::cli
