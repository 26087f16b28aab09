// The --json form of every command's results. Fields may be added, but never renamed, removed or given a new meaning.
#pragma once

#include <string>

#include "cli/bench/report.h"
#include "plugin/aggregator.h"

namespace weft::cli {

std::string toJson(const BenchReport& report);
// On one line, since more output may never come.
std::string toJsonLine(const plugin::Aggregator& aggregator, const std::string& status);

}  // namespace weft::cli
