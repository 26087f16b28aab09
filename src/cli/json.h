// The --json form of every command's results. Fields may be added, but never renamed, removed or given a new meaning.
#pragma once

#include <string>

#include "cli/bench/report.h"

namespace weft::cli {

std::string toJson(const BenchReport& report);

}  // namespace weft::cli
