#pragma once

#include <string>
#include <variant>

#include "cli/aggregator/options.h"
#include "cli/bench/options.h"
#include "cli/check/options.h"
#include "cli/doctor/doctor.h"
#include "cli/settings/settings.h"
#include "cli/stats/options.h"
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
