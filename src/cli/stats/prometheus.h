#pragma once

#include <string>

#include "cli/stats/report.h"

namespace weft::cli {

// In Prometheus's text format, without the last newline.
std::string toPrometheus(const StatsReport& report);

}  // namespace weft::cli
