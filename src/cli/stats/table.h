#pragma once

#include <string>
#include <vector>

#include "cli/stats/report.h"

namespace weft::cli {

// The lines for a person.
std::vector<std::string> tabulate(const StatsReport& report);

}  // namespace weft::cli
